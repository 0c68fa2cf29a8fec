// The half of Backend that runs statements.

#include <fmt/format.h>

#include <string>
#include <utility>

#include "protocol/backend.h"
#include "protocol/diagnostic.h"
#include "protocol/frontend.h"
#include "tests/session/simulation/backend.h"
#include "tests/session/write_support.h"

// NOLINTBEGIN(readability-avoid-return-with-void-value): a case that hands over is one line
namespace pgtether::simulation {
namespace {

namespace backend = protocol::backend;
using protocol::Diagnostic;
using protocol::Writer;
using Block = Transaction::Block;

std::string completion(std::string_view tag) {
  return Writer(backend::kCommandComplete).cstring(tag).finish();
}

std::string copy_response(char type) { return Writer(type).byte(0).uint16(0).finish(); }

}  // namespace

void Backend::run_next_of_query() {
  const Command& command = *rest_of_query_.front();
  rest_of_query_.pop_front();
  run(transaction_.open("", command), 0);
}

void Backend::run(std::shared_ptr<Portal> portal, std::uint64_t limit) {
  const Command& command = *portal->command;
  // So that it is certain what a cancelled COMMIT leaves: no transaction.
  then(command.verb == Verb::kCommit ? kHeld : kTaken, [this, &command, portal, limit] {
    transaction_.check_allows(command);
    check_access(command);
    transaction_.note_statement();
    const bool fetches = command.verb == Verb::kFetch;
    run_ = {&command, fetches ? transaction_.portal(command.name) : portal,
            fetches ? command.rows : limit};
    check_portal(*run_.portal);
    if (command.controls_transaction()) return control_transaction();

    if (command.verb == Verb::kCopyOut) send(copy_response(backend::kCopyOutResponse));
    if (synced_ && command.returns_rows && command.verb != Verb::kChange) describe(command);
    then(kTaken, [this] { produce(); });
  });
}

void Backend::check_portal(const Portal& portal) {
  if (portal.failed) throw Failure{"55000"};
}

void Backend::control_transaction() {
  const Command& command = *run_.command;
  const bool ends = command.verb == Verb::kCommit || command.verb == Verb::kRollback;
  if (command.chains && !transaction_.in_block()) throw Failure{"25P01"};
  if (ends && !transaction_.in_block()) {
    send(Diagnostic::warning("25P01", "there is no transaction in progress").as_notice());
  }
  const auto finish = [this, &command](std::string_view tag) {
    if (command.chains) transaction_.begin();
    complete(completion(tag));
  };

  if (command.verb == Verb::kCommit && transaction_.block() != Block::kFailed) {
    transaction_.leave_block();
    return commit_then([finish] { finish("COMMIT"); });
  }
  if (command.verb == Verb::kBegin) {
    if (transaction_.in_block()) send(Diagnostic::warning("25001", "again").as_notice());
    transaction_.begin();
  }
  if (command.verb == Verb::kSavepoint) transaction_.save(command.name);
  if (command.verb == Verb::kRelease) transaction_.release(command.name);
  if (command.verb == Verb::kRollbackTo) transaction_.roll_back_to(command.name);
  if (ends) transaction_.roll_back();
  finish(ends ? "ROLLBACK" : command.tag);
}

// Sends at most one message, and comes back for the next.
void Backend::produce() {
  const Portal& portal = *run_.portal;
  const Command& source = *portal.command;
  std::uint64_t rows = source.returns_rows || source.verb == Verb::kCopyOut ? source.rows : 0;
  if (source.query != InternalQuery::kNone) rows = portal.internal_rows.size();
  then(kTaken, [this] { produce(); });

  if (!portal.past_quirk && (source.verb == Verb::kChange || portal.position == rows / 2)) {
    show_quirk();
  } else if (!portal.started) {
    start_portal();
  } else if (source.returns_rows && run_.limit != 0 && run_.rows == run_.limit) {
    conclude();
  } else if (portal.position < rows) {
    send_row();
  } else {
    if (source.verb == Verb::kCopyOut) send(Writer(backend::kCopyDone).finish());
    run_.limit = 0;
    then(kTaken, [this] { conclude(); });
  }
}

void Backend::show_quirk() {
  Portal& portal = *run_.portal;
  const Quirk quirk = portal.command->quirk;
  portal.past_quirk = true;
  if (quirk == Quirk::kFails) throw Failure{"22012"};
  if (quirk == Quirk::kSlow || quirk == Quirk::kStubborn) wake_at_ = now_ + portal.command->delay;
  stubborn_ = quirk == Quirk::kStubborn;
  if (quirk != Quirk::kNotice) return;

  const std::string notice =
      Diagnostic::notice(std::string(portal.command->width, 'n')).as_notice();
  portal.sent.bytes += Bytes{notice.size()};
  check_sent(portal);
  send(notice);
  flush();
}

void Backend::start_portal() {
  const Command& command = *run_.portal->command;
  run_.portal->started = true;
  if (command.mark != 0) apply_effect(command);
  run_.portal->internal_rows = statistics_.run_query(*run_.portal, transaction_);

  if (command.verb == Verb::kSetConstraints) {
    statistics_.add_rows(0, transaction_.get_deferred_rows());
  } else if (command.verb == Verb::kChange) {
    run_.changed = command.rows;
    if (synced_ && command.returns_rows) describe(command);
  } else if (command.verb == Verb::kCopyIn) {
    send(copy_response(backend::kCopyInResponse));
    flush();
    copying_in_ = true;
    then(kTaken, [this] { end_copy_in(); });
  } else if (command.verb == Verb::kDeclare) {
    if (transaction_.block() == Block::kNone) throw Failure{"25P01"};
    transaction_.open(command.name, vocabulary_.at(command.value));
  } else if (command.verb == Verb::kClose) {
    if (!transaction_.has_portal(command.name)) throw Failure{"34000"};
    transaction_.close(command.name);
  } else if (command.verb == Verb::kDiscardAll) {
    statements_.clear();
  }
}

void Backend::apply_effect(const Command& command) {
  transaction_.write(command);
  run_.effect = {.inserted = {command.inserts ? command.rows : 0},
                 .updated = {command.get_updated_rows()},
                 .dropped = {command.dropped_rows.value_or(0)}};
  statistics_.add_rows(run_.effect.inserted.value, run_.effect.updated.value);
  if (command.dropped_rows) statistics_.add_drop(command);
}

void Backend::send_row() {
  Portal& portal = *run_.portal;
  const Command& source = *portal.command;
  std::string value = source.value;
  if (value.empty()) value = std::to_string(portal.position).append(source.width, ' ');

  const session::InternalRow values = source.query == InternalQuery::kNone
                                          ? session::InternalRow{value}
                                          : portal.internal_rows.at(portal.position);
  const std::string row = source.verb == Verb::kCopyOut
                              ? Writer(backend::kCopyData).bytes(value).finish()
                              : session::encode_data_row(values);
  portal.sent.rows += Rows{1};
  portal.sent.bytes += Bytes{row.size()};
  check_sent(portal);
  send(row);
  ++portal.position;
  ++run_.rows;
}

void Backend::end_copy_in() {
  copying_in_ = false;
  const char type = take_message().type();
  if (type == protocol::frontend::kCopyData) throw Failure{"22P02"};
  if (type == protocol::frontend::kCopyFail) throw Failure{"57014"};
  promise(type == protocol::frontend::kCopyDone, "nothing but its data goes up during a COPY");
  run_.rows = run_.changed;
  run_.effect.inserted = {run_.changed};
  statistics_.add_rows(run_.changed, 0);
  conclude();
}

void Backend::conclude() {
  const Command& command = *run_.command;
  check_effect(run_.effect);
  if (command.verb == Verb::kNothing)
    return complete(Writer(backend::kEmptyQueryResponse).finish());
  if (command.verb == Verb::kCall) {
    send(Writer(backend::kFunctionCallResponse).uint32(2).bytes("ok").finish());
    return complete("");
  }
  if (run_.limit != 0 && command.verb != Verb::kFetch) {
    return complete(Writer(backend::kPortalSuspended).finish());
  }
  const std::uint64_t count = command.returns_rows || run_.changed == 0 ? run_.rows : run_.changed;
  complete(completion(fmt::format("{} {}", command.tag, count)));
}

// A Query's last statement is complete only once it has committed.
void Backend::complete(const std::string& message) {
  const auto answer = [this, message] {
    send(message);
    ready();
  };
  run_ = {};
  next_.reset();
  if (synced_) transaction_.close("");

  if (!synced_) {
    send(message);
  } else if (!rest_of_query_.empty()) {
    send(message);
    transaction_.begin_implicit();
    run_next_of_query();
  } else if (transaction_.in_block() || !transaction_.has_begun()) {
    answer();
  } else {
    commit_then(answer);
  }
}

void Backend::describe(const Command& command) {
  send(command.returns_rows ? Writer(backend::kRowDescription).uint16(0).finish()
                            : Writer(backend::kNoData).finish());
}

}  // namespace pgtether::simulation
// NOLINTEND(readability-avoid-return-with-void-value)
