#include "proxy/session/admission.h"

#include <utility>

#include "proxy/session/gate.h"
#include "proxy/session/intervention.h"

namespace pgtether::session {

const Violation* get_outright_refusal(const sql::Statement& statement_info) {
  return statement_info.refusal && statement_info.only_if_temporary.empty()
             ? &*statement_info.refusal
             : nullptr;
}

AsyncStep acquire_slot(SessionState& state, const sql::Statement& statement_info,
                       bool is_statement) {
  // Nothing may delay the end of a transaction, which frees the locks that others wait for.
  if (ends_transaction(statement_info) || statement_info.kind == sql::Kind::kRollbackToSavepoint) {
    if (!state.upstream.owes_result()) state.release_slot();
    co_return StepResult::kOk;
  }
  if (state.paused) co_return co_await fail(state, paused());
  if (state.holds_slot && !is_statement) co_return StepResult::kOk;

  const Claim claim{is_statement, state.upstream.may_hold_locks()};
  state.holds_slot = true;
  Admission admission = state.account.admit(claim, state.now);
  while (admission.verdict == Admission::Verdict::kQueued) {
    state.upstream.flush();
    state.may_retry_claim = false;
    co_await state.until(Wait::kAccount);
    if (state.trip.pending() || state.paused) {
      state.release_slot();
      Violation cause = state.trip.pending() ? state.trip.violation() : paused();
      co_return co_await fail(state, std::move(cause));
    }
    // Time in the queue is bounded by queue_timeout, not by statement_timeout.
    if (!state.upstream.owes()) state.deadlines.statement.stop();
    admission = state.account.admit(claim, state.now);
  }
  state.allowance = admission.allowance;
  if (admission.refusal) co_return co_await enforce(state, std::move(*admission.refusal));
  // While it was queued, a statement ahead of it in the pipeline may have failed.
  co_return state.failed ? StepResult::kFailed : StepResult::kOk;
}

AsyncStep admit_statement(SessionState& state, const Execution& execution) {
  const sql::Statement& statement_info = execution.statement_info;
  state.tracker.note_run(execution);
  const Violation* refusal = get_outright_refusal(statement_info);
  // In a failed transaction nothing runs, and the server has its own error for that.
  const bool can_run = state.upstream.status() != TransactionStatus::kFailed;
  if (can_run && execution.portal && execution.portal->tripped)
    refusal = &*execution.portal->tripped;
  if (refusal != nullptr) CO_RETURN_IF_FAILED(enforce(state, *refusal));

  if (statement_info.kind == sql::Kind::kPrepare || statement_info.kind == sql::Kind::kDeclare) {
    if (const auto full = state.registry.check_room()) co_return co_await fail(state, *full);
  }
  co_return co_await acquire_slot(state, statement_info, true);
}

}  // namespace pgtether::session
