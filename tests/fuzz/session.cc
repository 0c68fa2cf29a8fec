// Both directions of the wire: a session between a client, a server and a clock that all misbehave.

#include "proxy/session/session.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "protocol/frontend.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/session/write_support.h"

namespace pgtether::fuzz {
namespace {

using namespace protocol;
using namespace std::string_view_literals;

class Generous final : public Account, public session::Observer {
 public:
  Admission admit(Claim, Instant) override { return {}; }
  void release() override {}
  Allowance charge(const Usage&) override { return {}; }
  Violation exhausted(Resource) override { return {}; }
  void on_violation(const Violation&, const Policy&, std::string_view) override {}
  void on_connection_check_tried(bool) override {}
};

// One of each kind that a session treats in its own way.
constexpr auto kStatements =
    std::to_array<std::string_view>({"select 1",
                                     "select * from pg_class",
                                     "select '\\', $1",
                                     "",
                                     "begin",
                                     "commit",
                                     "rollback",
                                     "savepoint s",
                                     "rollback to s",
                                     "commit and chain",
                                     "prepare transaction 't'",
                                     "vacuum",
                                     "insert into t values (1)",
                                     "update t set a = 1 returning a",
                                     "truncate t",
                                     "call p()",
                                     "select f()",
                                     "drop database d",
                                     "with d as (delete from t) select 1",
                                     "copy t from stdin",
                                     "copy t to stdout (header)",
                                     "declare c cursor with hold for select 1",
                                     "fetch c",
                                     "close c",
                                     "prepare c as select 1",
                                     "execute c",
                                     "deallocate all",
                                     "discard all",
                                     "set statement_timeout = 0",
                                     "select set_config(a, b, c)",
                                     "select 1; delete from t",
                                     "delete from t; begin; commit; end",
                                     "alter system reset all"});

// Well-formed messages, so that a few bytes of input reach deep states.
std::string client_message(unsigned choice, std::string_view text) {
  const std::string_view sql =
      text.size() == 1 ? kStatements.at(static_cast<unsigned char>(text[0]) % kStatements.size())
                       : text;
  const std::string_view name = (choice & 8U) != 0 ? "c" : "";
  switch (choice % 8) {
    case 0:
      return frontend::query(sql);
    case 1:
      return encode(frontend::Parse{name, sql});
    case 2:
      return encode(frontend::Bind{(choice & 16U) != 0 ? "c" : "", name});
    case 3:
      return encode(frontend::Execute{name, choice / 16});
    case 4:
      return frontend::sync();
    case 5:
      return Writer(text.empty() ? 'X' : text[0]).bytes(text.substr(!text.empty())).finish();
    case 6:
      return encode(frontend::Parse{.sql = sql}) + encode(frontend::Bind{}) +
             encode(frontend::Execute{});
    default:
      return std::string(text);
  }
}

std::string server_message(unsigned choice, std::string_view text) {
  constexpr std::string_view kTypes = "123ntTDCIENGHdcsSAVZ";
  const std::size_t index = choice % (kTypes.size() + 1);
  return index == kTypes.size() ? std::string(text) : Writer(kTypes[index]).bytes(text).finish();
}

// Takes one whole message off the front of `bytes`. The session must never send another kind.
std::optional<Message> take_message(std::string& bytes) {
  if (bytes.size() < kHeaderSize) return std::nullopt;
  const Header header = Header::at(bytes.data());
  require(header.valid());
  if (bytes.size() < header.message_size()) return std::nullopt;
  Message message(bytes.substr(0, header.message_size()));
  bytes.erase(0, header.message_size());
  return message;
}

void drain(session::Outbox& output, std::string& into) {
  for (const std::string_view piece : output.pieces()) into += piece;
  output.consume(output.size());
}

// Answers in turn when it is told to, so that the input need not guess what the session awaits.
class Prompter {
 public:
  void hear(session::Outbox& output) { drain(output, heard_); }

  // To all that it has heard, or to as much as `most` messages. `text` is in each row and tag.
  std::string answer(unsigned most, unsigned rows, std::string_view text) {
    const auto bare = [](char type) { return Writer(type).finish(); };
    std::string result;
    for (; rows > 0; --rows) {
      result += Writer('D')
                    .uint16(1)
                    .uint32(static_cast<std::uint32_t>(text.size()))
                    .bytes(text)
                    .finish();
    }
    result += Writer('C').cstring(text).finish();

    std::string bytes;
    for (std::optional<Message> next; most > 0 && (next = take_message(heard_)); --most) {
      const char type = next->type();
      const auto says = [&](auto word) { return next->body().find(word) != std::string::npos; };
      if (says("begin") || says("BEGIN")) status_ = 'T';
      if (says("commit") || says("COMMIT") || says("ROLLBACK\0"sv)) status_ = 'I';
      if (type == 'E' && says("pgtether aborts")) {
        bytes += Diagnostic::error("34000", "no such portal").as_error();
      } else if (type == 'E' || type == 'Q' || type == 'F') {
        bytes += result;
      }
      if (const std::size_t at = "PBCD"sv.find(type); at != std::string_view::npos) {
        bytes += bare("123n"sv[at]);
      }
      if (type == 'S' || type == 'Q' || type == 'F') bytes += Writer('Z').byte(status_).finish();
    }
    return bytes;
  }

 private:
  std::string heard_;
  char status_ = 'I';
};

// Whatever comes in, the client is sent whole messages, and no more rows than the budget.
class Audience {
 public:
  void hear(session::Outbox& output) {
    drain(output, heard_);
    while (const auto message = take_message(heard_)) {
      if (message->type() == backend::kDataRow) require(++rows_ <= kMaxRows.value);
      if ("CEZsIV"sv.find(message->type()) != std::string_view::npos) rows_ = 0;
    }
  }

  // This server may answer even the proxy's own COMMIT with rows, while a completion is held.
  void expect_another_result() { rows_ = 0; }

  static constexpr Rows kMaxRows{2};

 private:
  std::string heard_;
  std::uint64_t rows_ = 0;
};

// The decoders that a session leaves to others, and those whose result can be checked.
void decode(std::string_view body) {
  const auto check = [&](const auto& decoded) {
    require(!decoded || Message(encode(*decoded)).body() == body);
  };
  check(frontend::decode_parse(body));
  check(frontend::decode_bind(body));
  check(frontend::decode_execute(body));
  check(frontend::decode_close(body));
  check(backend::decode_parameter_status(body));
  backend::decode_row_description(body);
  backend::decode_parameter_description(body);
  backend::Row row;
  backend::decode_data_row(body, row);

  DiagnosticReader reader(body.size());
  for (std::string_view rest = body; !rest.empty();) reader.feed(take(rest, 3));
  require(reader.take().as_error() == Diagnostic::decode(body).as_error());
}

// What happens at a step, by the range that its first byte lies in.
enum Event : std::uint8_t {
  kClientSends = 0,
  kServerAnswers = 96,
  kServerSends = 192,
  kTimePasses = 240,
  kCancelEnds = 246,
  kClientCancels = 250,
  kClientCloses = 254,
};

// After a byte for the policy, each step is a byte for what happens, a length, and that much text.
void converse(std::string_view input) {
  Reader script(input);
  const auto next = [&]() -> unsigned { return static_cast<unsigned char>(script.byte()); };
  const unsigned flags = next();
  const auto policy = std::make_shared<const Policy>(
      Policy{.access = static_cast<Access>(flags & 3U),
             .max_rows = Audience::kMaxRows,
             .max_catalog_rows = Audience::kMaxRows,
             .max_bytes = Bytes{100},
             .max_cost = (flags & 4U) != 0 ? Limit<double>(1) : std::nullopt});
  session::Setup setup{.policy = policy,
                       .managed = ManagedSettings(*policy, {}),
                       .injection = session::Injection::kProven,
                       .client_key = backend::CancelKey{1, "1234"},
                       .pooled = (flags & 8U) != 0};
  setup.parameters.set(ManagedSettings::kReadOnly, (flags & 3U) == 0 ? "on" : "off");

  Generous world;
  Audience audience;
  Prompter prompter;
  Instant now;
  session::LocalWriteServices write_services;
  session::Session session(std::move(setup), world, world, write_services, now);
  while (script.ok() && !session.ended()) {
    const unsigned step = next();
    const std::string_view text = script.bytes(next() % 64);
    std::string bytes;
    if (step < kServerAnswers) {
      bytes = client_message(step, text);
      session.on_client_bytes(bytes, now);
    } else if (step < kTimePasses) {
      bytes = step < kServerSends
                  ? prompter.answer(step % 8 == 0 ? 99 : step % 8, step / 8 % 4, text)
                  : server_message(step, text);
      // In two pieces, so that headers and bodies are cut too.
      const std::size_t cut = std::min<std::size_t>(step % 11, bytes.size());
      session.on_server_bytes(std::string_view(bytes).substr(0, cut), now);
      session.on_server_bytes(std::string_view(bytes).substr(cut), now);
    } else if (step < kCancelEnds) {
      session.on_tick(now += std::chrono::seconds(text.size()));
    } else if (step < kClientCancels) {
      session.on_cancel_done(now);
    } else if (step < kClientCloses) {
      session.on_client_cancel(now);
    } else {
      session.on_client_closed(now);
    }
    session.take_cancel();
    audience.hear(session.to_client());
    if (!session.to_server().empty()) audience.expect_another_result();
    prompter.hear(session.to_server());
  }
}

// A first byte of 255 chooses the decoders alone.
void on_the_wire(std::string_view input) {
  input.starts_with('\xff') ? decode(input.substr(1)) : converse(input);
}

Seeds seeds() {
  const auto step = [](unsigned event, std::string_view text = {}) {
    return std::string{static_cast<char>(event), static_cast<char>(text.size())}.append(text);
  };
  const auto body = [](const std::string& message) { return message.substr(kHeaderSize); };
  const std::string error = body(Diagnostic::error("42601", "typo").set('P', "9").as_error());
  const std::string bind = body(encode(frontend::Bind{"a", "b", frontend::text_argument("1")}));
  std::string answers;
  for (int round = 0; round < 6; ++round) answers += step(kServerAnswers + 8, "1");

  Seeds all = {'\xff' + error, '\xff' + bind};
  for (unsigned index = 0; index < kStatements.size(); ++index) {
    const std::string statement(1, static_cast<char>(index));
    all.push_back('\x0a' + step(kClientSends, statement) + answers + step(kClientCloses) + answers);
    all.push_back(static_cast<char>(index % 8) + step(kClientSends + 6, statement) +
                  step(kClientSends + 4) + answers);
  }
  for (unsigned event = kServerSends; event < kServerSends + 21; ++event) {
    all.push_back('\x01' + step(kClientSends, "table t") + step(kServerAnswers + 4) +
                  step(event, error) + step(kClientSends + 5, "d1") + step(kClientSends + 5, "c") +
                  step(kClientCancels) + step(kCancelEnds) + answers);
  }
  all.push_back('\x03' + step(kClientSends + 5, "F\0\0\3\xba\0\0\0\0\0\1"sv) + answers);
  return all;
}

}  // namespace
}  // namespace pgtether::fuzz

PGTETHER_FUZZ(pgtether::fuzz::on_the_wire, pgtether::fuzz::seeds)
