#include "tests/session/dialogue.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "proxy/session/session.h"
#include "tests/session/write_support.h"

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;
using protocol::Writer;

std::string_view between(std::string_view text, std::string_view open, char close) {
  const std::size_t at = text.find(open);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + open.size());
  return text.substr(0, text.find(close));
}

std::string word(std::string_view name, std::string_view argument) {
  return std::string(name) + "(" + std::string(argument) + ")";
}

std::string name_request(char type, std::string_view body) {
  if (type == frontend::kQuery) return word("Q", *frontend::decode_query(body));
  if (type == frontend::kParse) {
    const frontend::Parse parse = *frontend::decode_parse(body);
    if (parse.name.starts_with("pgtether effects")) return "";
    return word(parse.name == Upstream::kInternalName ? "own" : "P", parse.sql);
  }
  if (type == frontend::kExecute && body.starts_with("pgtether aborts")) return "poison";
  if (type == frontend::kExecute && body.starts_with("pgtether effects")) return "measure";
  const bool is_own = type != frontend::kCopyFail && body.find("pgtether") != std::string::npos;
  return is_own ? "" : std::string(1, type);
}

std::string name_reply(char type, std::string_view body) {
  if (type == 'Z') return word("Z", body);
  if (type != 'E') return {type};
  const Diagnostic error = Diagnostic::decode(body);
  const std::string_view code = between(error.get(Diagnostic::kDetail), R"("code":")", '"');
  return word(error.is_fatal() ? "FATAL" : "E", code.empty() ? error.sqlstate() : code);
}

std::string summarize(std::string_view bytes, std::string (*name)(char, std::string_view)) {
  std::vector<std::pair<std::string, int>> runs;
  while (!bytes.empty()) {
    protocol::Reader reader(bytes);
    const char type = reader.byte();
    const std::string_view body = reader.bytes(reader.uint32() - protocol::kLengthSize);
    const std::string next = reader.ok() ? name(type, body) : "part";
    bytes = reader.unread();
    if (next.empty() || (next == "H" && !bytes.empty())) continue;
    if (runs.empty() || runs.back().first != next) runs.emplace_back(next, 0);
    ++runs.back().second;
  }
  std::string summary;
  for (const auto& [text, count] : runs) {
    summary += (summary.empty() ? "" : " ") + text + (count > 1 ? "*" + std::to_string(count) : "");
  }
  return summary;
}

std::string replies(std::string_view messages);

std::string reply(std::string_view name, std::string_view argument) {
  const auto size = static_cast<std::uint32_t>(argument.size());
  if (name == "own") {
    const std::string row = argument.empty() ? "" : reply("D", argument);
    return replies("3 3 1 2 3") + row + replies("C(OK) 3");
  }
  if (name == "prepared") return replies("3 1 bound");
  if (name == "bound") return replies("3 2");
  if (name == "unchanged") return replies("C(SELECT 0) 3");
  if (name == "deleted" || name == "deferred") {
    const EffectRowOptions table{.counters = {.deleted = std::stoull(std::string(argument))},
                                 .has_deferred_triggers = name == "deferred"};
    return encode_data_row(make_effect_row(table)) + replies("unchanged");
  }
  if (name == "poisoned") return replies("3 E(34000)");
  if (name == "several") {
    return Diagnostic::error("42601", "").set('R', "exec_parse_message").as_error();
  }
  if (name == "FATAL") return Diagnostic::fatal(argument, "").as_error();
  if (name == "E") return Diagnostic::error(argument, "").as_error();
  if (name == "N") return Diagnostic::notice(argument).as_notice();
  if (name == "D") return Writer('D').uint16(1).uint32(size).bytes(argument).finish();
  if (name == "C") return Writer('C').cstring(argument).finish();
  return Writer(name[0]).bytes(argument).finish();
}

std::string replies(std::string_view messages) {
  std::string bytes;
  while (!messages.empty()) {
    const std::string_view name = protocol::take(messages, messages.find_first_of("(* "));
    std::string_view argument;
    if (messages.starts_with('(')) {
      argument = protocol::take(messages, messages.find(')')).substr(1);
      messages.remove_prefix(1);
    }
    const std::string_view times = protocol::take(messages, messages.find(' '));
    protocol::take(messages, 1);
    for (int left = times.empty() ? 1 : std::stoi(std::string(times.substr(1))); left > 0; --left) {
      bytes += reply(name, argument);
    }
  }
  return bytes;
}

Setup setup_for(const Policy& policy) {
  Setup setup{.policy = std::make_shared<Policy>(policy),
              .managed = ManagedSettings(policy, {}),
              .injection = Injection::kProven,
              .client_key = protocol::backend::CancelKey{1, "abcd"}};
  for (const auto& [name, value] : setup.managed.inject()) setup.parameters.set(name, value);
  setup.parameters.set("server_version", "15.1");
  return setup;
}

// Input arrives as a piece of `first` bytes, and then in pieces of `rest`.
struct Cut {
  std::size_t first;
  std::size_t rest;
};

}  // namespace

class Stage final : Account, Observer, LocalWriteServices {
 public:
  Stage(const Policy& policy, Cut how)
      : cut(how), session(setup_for(policy), *this, *this, *this, now) {
    collect();
    to_client.clear();
  }

  void feed(void (Session::*receive)(std::string_view, Instant), std::string_view bytes, Cut how) {
    for (std::size_t size = how.first; !bytes.empty(); size = how.rest) {
      std::string buffer(protocol::take(bytes, size));
      (session.*receive)(buffer, now);
      session.to_client().keep();
      // The session must not go on using a buffer that is read into again.
      std::ranges::fill(buffer, '!');
      collect();
    }
  }

  void collect() {
    cancels += session.take_cancel() ? 1 : 0;
    drain(session.to_client(), to_client);
    drain(session.to_server(), to_server);
  }

  Cut cut;
  Instant now;
  std::string to_client;
  std::string to_server;
  std::string violations;
  int cancels = 0;
  bool expects_end = false;
  Session session;

 private:
  static void drain(Outbox& outbox, std::string& into) {
    for (const std::string_view piece : outbox.pieces()) into += piece;
    outbox.consume(outbox.size());
  }

  Admission admit(Claim, Instant) override { return {}; }
  void release() override {}
  Allowance charge(const Usage&) override { return {}; }
  Violation exhausted(Resource) override { return {}; }

  void on_violation(const Violation& violation, const Policy&, std::string_view) override {
    violations += (violations.empty() ? "" : " ") + std::string(info(violation.code).name);
  }
  void on_connection_check_tried(bool) override {}
};

void play(const Policy& policy, const std::vector<Step>& steps) {
  constexpr std::size_t kAll = std::string_view::npos;
  std::vector<Cut> cuts{{kAll, kAll}, {1, 1}};
  const std::size_t longest = std::ranges::max(steps, {}, &Step::size).size;
  for (std::size_t first = 1; first < longest; ++first) cuts.push_back({first, kAll});

  for (const Cut cut : cuts) {
    SCOPED_TRACE(testing::Message() << "pieces of " << cut.first << ", then " << cut.rest);
    Stage stage(policy, cut);
    for (std::size_t index = 0; index < steps.size(); ++index) {
      SCOPED_TRACE(testing::Message() << "step " << index + 1);
      steps[index].act(stage);
      stage.collect();
      if (testing::Test::HasFailure()) return;
    }
    for (const Step& last : {server_gets(""), client_gets(""), no_cancel_goes_up()})
      last.act(stage);
    ASSERT_EQ(stage.session.ended(), stage.expects_end);
  }
}

Step client_sends(std::string bytes) {
  return {[=](Stage& stage) { stage.feed(&Session::on_client_bytes, bytes, stage.cut); },
          bytes.size()};
}

Step client_sends_at_once(std::string bytes) {
  return {[=](Stage& stage) { stage.feed(&Session::on_client_bytes, bytes, {bytes.size(), 0}); }};
}

Step server_sends_bytes(std::string bytes) {
  return {[=](Stage& stage) { stage.feed(&Session::on_server_bytes, bytes, stage.cut); },
          bytes.size()};
}

Step server_answers(std::string_view messages) { return server_sends_bytes(replies(messages)); }

Step client_cancels() {
  return {[](Stage& stage) { stage.session.on_client_cancel(stage.now); }};
}

Step client_hangs_up() {
  return {[](Stage& stage) { stage.session.on_client_closed(stage.now); }};
}

Step server_hangs_up() {
  return {[](Stage& stage) { stage.session.on_server_closed(); }};
}

Step cancel_connection_closes() {
  return {[](Stage& stage) { stage.session.on_cancel_done(stage.now); }};
}

Step after(std::chrono::milliseconds time) {
  return {[=](Stage& stage) { stage.session.on_tick(stage.now += time); }};
}

Step server_gets(std::string messages) {
  return {[expected = std::move(messages)](Stage& stage) {
    EXPECT_EQ(summarize(std::exchange(stage.to_server, {}), name_request), expected);
  }};
}

Step client_gets(std::string messages) {
  return {[expected = std::move(messages)](Stage& stage) {
    EXPECT_EQ(summarize(std::exchange(stage.to_client, {}), name_reply), expected);
  }};
}

Step cancel_goes_up() {
  return {[](Stage& stage) { EXPECT_EQ(std::exchange(stage.cancels, 0), 1); }};
}

Step no_cancel_goes_up() {
  return {[](Stage& stage) { EXPECT_EQ(stage.cancels, 0); }};
}

Step observer_hears(std::string codes) {
  return {[expected = std::move(codes)](Stage& stage) {
    EXPECT_EQ(std::exchange(stage.violations, {}), expected);
  }};
}

Step session_ends() {
  return {[](Stage& stage) {
    EXPECT_TRUE(stage.session.ended());
    stage.expects_end = true;
  }};
}

std::string run(std::string_view sql) {
  return encode(frontend::Parse{.sql = sql}) + encode(frontend::Bind{}) +
         encode(frontend::Execute{});
}

}  // namespace pgtether::session
