#include "proxy/session/implicit_block.h"

#include <utility>

#include "proxy/session/gate.h"

namespace pgtether::session {
namespace {

AsyncStep roll_back_implicit_block(SessionState& state) {
  StepResult result = co_await sync(state);
  if (!std::exchange(state.has_implicit_block, false) || !state.upstream.in_block())
    co_return result;

  const bool was_housekeeping = std::exchange(state.housekeeping, true);
  state.upstream.send_internal({"ROLLBACK"}, make_final_request(Origin::kProbe));
  result = co_await sync(state);
  state.housekeeping = was_housekeeping;
  if (!state.upstream.in_block()) co_return result;
  state.end(Diagnostic::fatal("08P01", "pgtether: the server did not roll back"));
  co_return StepResult::kFailed;
}

}  // namespace

void open_implicit_block(SessionState& state) {
  if (state.upstream.in_block()) return;
  state.upstream.send_internal({"BEGIN"}, make_internal_request());
  state.upstream.note_block_opened();
  state.has_implicit_block = true;
}

AsyncStep close_implicit_block(SessionState& state) {
  // A trip could still fail such a request, after the COMMIT behind it had run.
  if (state.upstream.owes_non_final()) co_await wait_until_idle(state);
  // A stand-in, because the notices and errors of deferred triggers are the client's.
  if (!state.failed) state.upstream.send_internal({"COMMIT"}, make_final_request(Origin::kStandIn));
  co_return co_await roll_back_implicit_block(state);
}

// Inside an implicit block the server lets BEGIN take over in silence, warns about COMMIT, PREPARE
// TRANSACTION and ROLLBACK, and refuses the rest. The last two groups draw the same messages from
// it when sent just outside the proxy's block. COMMIT and PREPARE TRANSACTION must run inside it.
AsyncStep adjust_implicit_block(SessionState& state, StatementRun& run) {
  const sql::Statement& statement_info = run.get_statement_info();
  if (statement_info.kind == sql::Kind::kBegin) {
    run.request.hides_notices = true;
    co_return StepResult::kOk;
  }
  if (statement_info.commits_itself && !statement_info.chains) {
    // The warning follows the replies to the client's Parse and Bind.
    CO_RETURN_IF_FAILED(wait_until_idle(state));
    state.to_client.append(
        Diagnostic::warning("25P01", "there is no transaction in progress").as_notice());
    co_return StepResult::kOk;
  }
  if (run.carrier == Carrier::kExecute) run.transport = Transport::kReplayed;
  co_return co_await roll_back_implicit_block(state);
}

}  // namespace pgtether::session
