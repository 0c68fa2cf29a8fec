#include "tests/session/simulation/backend.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <utility>

#include "protocol/backend.h"
#include "protocol/diagnostic.h"
#include "protocol/frontend.h"

// NOLINTBEGIN(readability-avoid-return-with-void-value): a case that hands over is one line
namespace pgtether::simulation {
namespace {

namespace backend = protocol::backend;
namespace frontend = protocol::frontend;
using protocol::Message;
using protocol::Writer;

const Command kEmptyStatement;

bool is_one_of(char type, std::string_view types) {
  return types.find(type) != std::string_view::npos;
}

}  // namespace

void Backend::receive(std::string_view bytes) {
  framer_.add(bytes);
  while (auto message = framer_.next()) inbox_.push_back(*std::move(message));
  take_silent_messages();
}

bool Backend::has_work() const {
  return !inbox_.empty() || (next_ && !copying_in_) ||
         (at_rest_ && notifications_ > 0 && !transaction_.in_block());
}

bool Backend::asleep(Instant now) const { return now < wake_at_ && !cancel_pending_; }

bool Backend::between_messages_of_batch() const {
  if (copying_in_) return true;
  return !at_rest_ && !next_ && !skipping_ &&
         (inbox_.empty() || !is_one_of(inbox_[0].type(), "EQF"));
}

void Backend::step(Instant now) {
  now_ = now;
  wake_at_ = now;
  stubborn_ = false;
  try {
    if (const std::optional<Job> job = std::exchange(next_, std::nullopt)) {
      if (job->interrupts == kTaken) check_for_interrupts();
      job->work();
    } else if (inbox_.empty()) {
      deliver_notifications();
    } else {
      // A cancel that comes while it waits for a message is forgotten.
      cancel_pending_ = false;
      read(take_message());
    }
  } catch (const Failure& failure) {
    raise(failure);
  }
  take_silent_messages();
}

void Backend::warn() {
  send(protocol::Diagnostic::warning(kUnrelatedWarning, "by the way").as_notice());
  flush();
}

void Backend::check_for_interrupts() {
  if (std::exchange(cancel_pending_, false)) throw Failure{"57014"};
}

void Backend::raise(const Failure& failure) {
  auto error = protocol::Diagnostic::error(failure.sqlstate, "the server objects");
  send(error.set(protocol::Diagnostic::kRoutine, failure.routine).as_error());
  flush();
  if (run_.portal) run_.portal->failed = true;
  run_ = {};
  next_.reset();
  rest_of_query_.clear();
  copying_in_ = false;
  transaction_.on_error();
  skipping_ = !synced_;
  if (synced_) ready();
  take_silent_messages();
}

Message Backend::take_message() {
  Message message = std::move(inbox_.front());
  inbox_.pop_front();
  ++taken_;
  return message;
}

// Those that get no reply. In COPY data each line is a row, and an exclamation mark is a fault.
void Backend::take_silent_messages() {
  while (!inbox_.empty() && (!next_ || copying_in_)) {
    const char type = inbox_.front().type();
    const std::string_view body = inbox_.front().body();
    if (copying_in_) {
      if (!is_one_of(type, "dHS") || is_one_of('!', body)) return;
      run_.changed += static_cast<std::uint64_t>(std::ranges::count(body, '\n'));
    } else if (skipping_ ? type == frontend::kSync : !is_one_of(type, "dcfHX")) {
      return;
    } else if (type == frontend::kFlush) {
      flush();
    }
    take_message();
  }
}

void Backend::read(const Message& message) {
  current_ = taken_;
  at_rest_ = false;
  skipping_ = false;
  synced_ = is_one_of(message.type(), "QFS");
  const std::string body(message.body());
  switch (message.type()) {
    case frontend::kQuery:
      return on_query(frontend::decode_query(body).value());
    case frontend::kFunctionCall:
      return then(kTaken,
                  [this] { run(transaction_.open("", vocabulary_.find(kFunction)->second), 0); });
    case frontend::kParse:
      if (body[0] == '\0') statements_.erase("");
      return then(kTaken, [this, body] { on_parse(body); });
    case frontend::kBind:
      return then(kTaken, [this, body] { on_bind(body); });
    case frontend::kDescribe:
      return then(kTaken, [this, body] { on_describe(body); });
    case frontend::kClose:
      return on_close(body);
    case frontend::kExecute: {
      const frontend::Execute execute = frontend::decode_execute(body).value();
      return run(transaction_.portal(std::string(execute.portal)), execute.max_rows);
    }
    case frontend::kSync:
      return transaction_.in_block() ? ready() : commit_then([this] { ready(); });
    default:
      promise(false, "the server is sent only messages that it knows");
  }
}

std::deque<const Command*> Backend::parse(std::string_view sql) const {
  std::deque<const Command*> commands;
  for (const auto piece : absl::StrSplit(std::string(sql), ';', absl::SkipWhitespace())) {
    const std::string text(absl::StripAsciiWhitespace(piece));
    const auto* prefix = std::ranges::find_if(
        kSqlPrefixes, [&](std::string_view start) { return text.starts_with(start); });
    const auto entry = vocabulary_.find(prefix == kSqlPrefixes.end() ? text : *prefix);
    if (entry == vocabulary_.end()) throw Failure{"42601", "scanner_yyerror"};
    commands.push_back(&entry->second);
  }
  if (commands.empty()) commands.push_back(&kEmptyStatement);
  return commands;
}

const Command& Backend::statement(const std::string& name) const {
  if (!statements_.contains(name)) throw Failure{"26000"};
  return *statements_.at(name);
}

void Backend::on_query(std::string_view sql) {
  statements_.erase("");
  rest_of_query_ = parse(sql);
  if (rest_of_query_.size() > 1) transaction_.begin_implicit();
  run_next_of_query();
}

void Backend::on_parse(std::string_view body) {
  const frontend::Parse message = frontend::decode_parse(body).value();
  const auto commands = parse(message.sql);
  if (commands.size() > 1) throw Failure{"42601", "exec_parse_message"};
  transaction_.check_allows(*commands[0]);
  check_access(*commands[0]);
  if (!statements_.emplace(message.name, commands[0]).second) throw Failure{"42P05"};
  send(Writer(backend::kParseComplete).finish());
}

void Backend::on_bind(std::string_view body) {
  const frontend::Bind bind = frontend::decode_bind(body).value();
  const Command& command = statement(std::string(bind.statement));
  transaction_.check_allows(command);
  transaction_.open(std::string(bind.portal), command)->catalog_version =
      statistics_.get_catalog_version();
  send(Writer(backend::kBindComplete).finish());
}

void Backend::on_describe(std::string_view body) {
  protocol::Reader reader(body);
  const bool of_portal = reader.byte() == 'P';
  const std::string name(reader.cstring());
  const Command& command = of_portal ? *transaction_.portal(name)->command : statement(name);
  const bool lacks_cursor = command.verb == Verb::kFetch && !transaction_.has_portal(command.name);
  if (command.returns_rows) transaction_.check_allows(command);
  if (!of_portal) send(Writer(backend::kParameterDescription).uint16(0).finish());
  describe(lacks_cursor ? kEmptyStatement : command);
}

void Backend::on_close(std::string_view body) {
  const frontend::Close close = frontend::decode_close(body).value();
  if (close.target == frontend::Target::kPortal) {
    transaction_.close(std::string(close.name));
  } else {
    statements_.erase(std::string(close.name));
  }
  send(Writer(backend::kCloseComplete).finish());
}

// A cancel can stop the work that was put off until the commit, but nothing that follows it.
void Backend::commit_then(std::function<void()> rest) {
  wake_at_ = now_ + transaction_.time_to_commit();
  then(transaction_.has_begun() ? kTaken : kHeld, [this, rest = std::move(rest)] {
    check_commit();
    transaction_.commit();
    rest();
  });
}

void Backend::ready() {
  if (!transaction_.in_block()) {
    statistics_.on_idle();
    deliver_notifications();
  }
  send(backend::ready_for_query(transaction_.status()));
  flush();
  at_rest_ = true;
}

void Backend::deliver_notifications() {
  constexpr std::uint32_t kAnotherBackend = 2;
  for (; notifications_ > 0; --notifications_) {
    send(Writer(backend::kNotificationResponse)
             .uint32(kAnotherBackend)
             .cstring("news")
             .cstring("")
             .finish());
  }
  flush();
}

void Backend::send(const std::string& message) {
  buffer_ += message;
  if (buffer_.size() >= kilobytes(8).value) flush();
}

}  // namespace pgtether::simulation
// NOLINTEND(readability-avoid-return-with-void-value)
