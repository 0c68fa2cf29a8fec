#include "proxy/session/upstream.h"

#include <string>
#include <utility>

namespace pgtether::session {

namespace frontend = protocol::frontend;
using frontend::Target;

void Upstream::expect(Request request) {
  request.number = ++sent_;
  sent_since_quiet_ = owes() ? sent_since_quiet_ + 1 : 1;
  if (request.holds_gate()) ++results_owed_;
  if (request.holds_gate() && request.final) ++final_results_owed_;
  if (!request.final) ++non_final_owed_;
  unflushed_ = request.expect != Expect::kReady;
  batch_.open = true;
  owed_.push(std::move(request));
}

std::uint64_t Upstream::send(std::string_view message, Request request) {
  if (batch_.skipping) return sent_;
  outbox_.append(message);
  expect(std::move(request));
  return sent_;
}

void Upstream::send_synced(std::string_view message, Request request) {
  send(message, std::move(request));
  expect({.expect = Expect::kReady, .final = true});
}

void Upstream::send_internal(const InternalStatement& statement, Request request) {
  Request step = request;
  step.expect = Expect::kAcknowledgement;
  request.expect = Expect::kResult;
  // Each name is closed first, since an error may have left it behind.
  const auto close = [&](Target target) {
    send(encode(frontend::Close{target, kInternalName}), step);
  };
  close(Target::kStatement);
  close(Target::kPortal);
  send(encode(frontend::Parse{kInternalName, statement.sql, statement.parameter_types}), step);
  send(encode(frontend::Bind{kInternalName, kInternalName, statement.arguments,
                             statement.result_formats}),
       step);
  close(Target::kStatement);
  send(encode(frontend::Execute{kInternalName}), std::move(request));
  close(Target::kPortal);
}

void Upstream::send_unnamed(std::string_view sql, Request request) {
  static const std::string kBind = encode(frontend::Bind{});
  static const std::string kExecute = encode(frontend::Execute{});

  send(encode(frontend::Parse{.sql = sql}), request);
  send(kBind, request);
  request.expect = Expect::kResult;
  send(kExecute, std::move(request));
}

void Upstream::send_savepoint(Request request) {
  send_internal({R"(SAVEPOINT "pgtether internal")"}, std::move(request));
}

void Upstream::send_rollback_to_savepoint(Request request) {
  request.rolls_back_to_savepoint = true;
  send_internal({R"(ROLLBACK TO "pgtether internal")"}, std::move(request));
}

void Upstream::send_release_savepoint(Request request) {
  send_internal({R"(RELEASE "pgtether internal")"}, std::move(request));
}

void Upstream::send_abort() {
  // The name goes into the server's log. Closing it first foils a cursor declared under it.
  constexpr std::string_view kPortal = "pgtether aborts this statement";
  send(encode(frontend::Close{Target::kPortal, kPortal}), {.origin = Origin::kProbe});
  send(encode(frontend::Execute{kPortal}), {.expect = Expect::kResult, .origin = Origin::kProbe});
}

void Upstream::sync() {
  outbox_.append(frontend::sync());
  expect({.expect = Expect::kReady, .final = true});
}

void Upstream::flush() {
  if (std::exchange(unflushed_, false) && owes()) outbox_.append(frontend::flush());
}

void Upstream::end_copy_in(std::string_view done_or_fail) {
  copying_in_ = false;
  outbox_.append(done_or_fail);
  // The server ignored the Flush that followed Execute, as it does during COPY.
  outbox_.append(frontend::flush());
}

bool Upstream::saturated() const {
  constexpr std::uint32_t kMaxPipelineDepth = 4096;
  return owes() && sent_since_quiet_ >= kMaxPipelineDepth;
}

void Upstream::finish_awaited() {
  const Request request = owed_.pop();
  if (request.holds_gate()) --results_owed_;
  if (request.holds_gate() && request.final) --final_results_owed_;
  if (!request.final) --non_final_owed_;
}

void Upstream::on_error() {
  copying_in_ = false;
  while (owes() && awaited().expect != Expect::kReady) finish_awaited();
  batch_.has_error = true;
  batch_.skipping = !owes();
}

void Upstream::on_ready(TransactionStatus status) {
  finish_awaited();
  status_ = status;
  batch_ = {};
  if (!in_block()) may_hold_locks_ = false;
}

void Upstream::note_start(const sql::Statement& statement_info) {
  batch_.ran_statement = true;
  batch_.has_effects |= !statement_info.pure_read;
  may_hold_locks_ |= !controls_transaction(statement_info);
}

void Upstream::note_completion(const sql::Statement& statement_info) {
  if (!batch_.open || !controls_transaction(statement_info)) return;
  const bool leaves_block = ends_transaction(statement_info) && !statement_info.chains;
  status_ = leaves_block ? TransactionStatus::kIdle : TransactionStatus::kInBlock;
}

}  // namespace pgtether::session
