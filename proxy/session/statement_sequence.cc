#include "proxy/session/statement_sequence.h"

#include <array>
#include <ranges>
#include <utility>

#include "proxy/session/admission.h"
#include "proxy/session/checks/cost_check.h"
#include "proxy/session/checks/database_check.h"
#include "proxy/session/checks/settings_check.h"
#include "proxy/session/checks/temporary_relation_check.h"
#include "proxy/session/checks/unfiltered_write_check.h"
#include "proxy/session/checks/write_budget_check.h"
#include "proxy/session/gate.h"
#include "proxy/session/implicit_block.h"
#include "proxy/session/reset.h"
#include "proxy/session/settings.h"
#include "proxy/session/writes/write_state.h"

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;

const TemporaryRelationCheck kTemporaryRelationCheck;
const SettingsCheck kSettingsCheck;
const DatabaseCheck kDatabaseCheck;
const CostCheck kCostCheck;
const UnfilteredWriteCheck kUnfilteredWriteCheck;
const WriteBudgetCheck kWriteBudgetCheck;

// before_execute runs in this order and after_execute in reverse, so the last is nearest to the
// statement on both sides.
constexpr auto kChecks = std::to_array<const StatementCheck*>(
    {&kTemporaryRelationCheck, &kSettingsCheck, &kDatabaseCheck, &kCostCheck,
     &kUnfilteredWriteCheck, &kWriteBudgetCheck});

ExecutionContext get_execution_context(const SessionState& state) {
  const Upstream& upstream = state.upstream;
  const WriteState* writes = state.writes.get();
  return {.in_block = upstream.in_block(),
          .in_failed_block = upstream.status() == TransactionStatus::kFailed,
          .has_uncommitted_effects =
              upstream.batch_has_effects() || (writes != nullptr && writes->has_work_at_commit()),
          .has_deferred_triggers = writes != nullptr && writes->probe.may_have_deferred_triggers(),
          .is_read_only_by_default = state.setup.parameters.read_only_by_default(),
          .is_disposable = state.is_database_disposable()};
}

// A converted Query would see its own portal in pg_cursors, so a catalog read gets a block instead.
bool needs_implicit_block(const SessionState& state, const StatementRun& run) {
  if (run.carrier == Carrier::kFunctionCall) return true;
  const sql::Statement& statement_info = run.get_statement_info();
  return run.carrier == Carrier::kQuery && run.plan.gate == Gate::kClosed &&
         statement_info.reads_only_catalogs && statement_info.pure_read &&
         statement_info.kind == sql::Kind::kOther && !state.upstream.batch_open() &&
         !kSettingsCheck.applies_to(state, run);
}

// Decides how the statement goes upstream, and what waits for it.
void plan_run(SessionState& state, StatementRun& run) {
  const sql::Statement& statement_info = run.get_statement_info();
  const std::shared_ptr<Portal>& portal = run.execution.portal;
  run.plan = plan_execution(statement_info, state.policy(), get_execution_context(state));

  // Settings are read back in the statement's own batch, before a Sync can make them permanent.
  const bool can_sync_at_once =
      run.plan.gate != Gate::kClosed && !kSettingsCheck.applies_to(state, run);
  run.is_followed_by_sync &= can_sync_at_once;
  run.is_pipelined =
      run.carrier == Carrier::kExecute && run.plan.can_be_pipelined && !run.is_followed_by_sync;
  // Servers differ in what they make of a Query inside an open batch.
  if (run.carrier == Carrier::kQuery && (state.upstream.batch_open() || !can_sync_at_once) &&
      !needs_implicit_block(state, run)) {
    run.transport = Transport::kConverted;
  }

  const bool can_fail_after_completion = run.carrier == Carrier::kQuery ||
                                         run.plan.measures_effect ||
                                         !(run.is_followed_by_sync || run.is_pipelined);
  run.request.expect = Expect::kResult;
  run.request.completion = can_fail_after_completion ? Completion::kHold : Completion::kDeliver;
  // Observe mode has no gate, so any statement may have its commit right behind it.
  run.request.final = statement_info.commits_itself || controls_transaction(statement_info) ||
                      !state.policy().enforced();
  run.request.reads_only_catalogs = statement_info.reads_only_catalogs;
  run.request.copy_header = statement_info.copy_header;
  // A write runs in full at its portal's first Execute. A later tag counts only the rows fetched.
  const bool is_resumed = portal && std::exchange(portal->has_started, true);
  run.request.changes_in_tag = statement_info.changes == sql::Changes::kInTag && !is_resumed;
  run.request.rolls_back_to_savepoint = statement_info.kind == sql::Kind::kRollbackToSavepoint;
  run.request.position_shift = run.position_shift;
  run.request.portal = portal;
}

AsyncStep run_before_commit(SessionState& state, CommitCause cause) {
  for (const StatementCheck* check : kChecks)
    CO_RETURN_IF_FAILED(check->before_commit(state, cause));
  co_return StepResult::kOk;
}

AsyncStep check_commit_statement(SessionState& state, const sql::Statement& statement_info) {
  const StepResult result = co_await run_before_commit(state, CommitCause::kStatement);
  // A COMMIT that fails ends its block, so the proxy takes the block over to roll it back.
  if (result == StepResult::kFailed && ends_transaction(statement_info))
    state.has_implicit_block = true;
  co_return result;
}

bool is_commit_statement(const SessionState& state, const sql::Statement& statement_info) {
  // Inside a block, the server refuses the other statements that commit by themselves.
  return statement_info.commits_itself && state.upstream.status() != TransactionStatus::kFailed &&
         (ends_transaction(statement_info) || !state.upstream.in_block());
}

void send_converted_query(Upstream& upstream, const StatementRun& run) {
  using frontend::Target;
  const Execution& execution = run.execution;
  const Request step{.origin = Origin::kStandIn,
                     .position_shift = run.position_shift,
                     .parameterless_sql = execution.text};
  Request describe = step;
  describe.expect = Expect::kDescription;
  describe.defers_description = execution.statement_info.changes != sql::Changes::kNone;
  // Only a Query lets a cursor choose its format.
  const bool is_binary = execution.portal && execution.portal->binary;
  Request result = run.request;
  result.origin = Origin::kStandIn;

  upstream.send(encode(frontend::Parse{.sql = execution.text}), step);
  upstream.send(encode(frontend::Bind{.result_formats =
                                          is_binary ? frontend::kAllBinary : frontend::kEmptyList}),
                step);
  upstream.send(encode(frontend::Close{Target::kStatement}), step);
  upstream.send(frontend::describe(Target::kPortal, ""), describe);
  upstream.send(encode(frontend::Execute{}), std::move(result));
}

// A Query or a FunctionCall that goes up unchanged has a ReadyForQuery of its own.
bool is_self_syncing(const StatementRun& run) {
  return run.transport == Transport::kUnchanged && run.carrier != Carrier::kExecute;
}

void send_statement(SessionState& state, const StatementRun& run) {
  Upstream& upstream = state.upstream;
  if (run.get_statement_info().outlasts_discard) state.setup.pooled = false;
  upstream.note_start(run.get_statement_info());

  if (run.transport == Transport::kConverted) {
    send_converted_query(upstream, run);
  } else if (run.transport == Transport::kReplayed) {
    send_replay(upstream, run, run.request);
  } else if (run.carrier == Carrier::kQuery) {
    upstream.send_synced(frontend::query(run.execution.text), run.request);
  } else if (run.carrier == Carrier::kFunctionCall) {
    upstream.send_synced(run.message, run.request);
  } else {
    upstream.send(run.message, run.request);
  }
}

// Waits for the statement, with a Sync behind it where that commits nothing unchecked.
AsyncStep wait_for_statement(SessionState& state, StatementRun& run) {
  const bool is_last = std::exchange(state.resets_behind_statement, false);
  run.has_sent_sync = run.is_followed_by_sync;
  if (run.has_sent_sync && is_last && state.setup.pooled) {
    state.upstream.flush();
    return reset_for_reuse(state, /*in_block=*/true);
  }
  if (run.has_sent_sync || (is_self_syncing(run) && !state.upstream.ends_with_sync())) {
    state.upstream.sync();
  }
  return wait_until_idle(state);
}

// The server ran the statement to its end, whatever the client was told.
void record_completion(SessionState& state, const Execution& execution) {
  state.registry.follow(execution, state.setup.policy);
  state.upstream.note_completion(execution.statement_info);
  if (execution.statement_info.kind == sql::Kind::kBegin ||
      ends_transaction(execution.statement_info)) {
    state.has_implicit_block = false;
  }
  if (!ends_transaction(execution.statement_info)) return;
  state.registry.end_transaction();
  state.deadlines.transaction.stop();
}

}  // namespace

AsyncStep run_statement(SessionState& state, StatementRun& run) {
  Upstream& upstream = state.upstream;
  const sql::Statement& statement_info = run.get_statement_info();
  const bool commits = state.writes && is_commit_statement(state, statement_info);
  // before_commit would open it, but too late for the adjustment.
  if (commits && state.writes->has_work_at_commit()) open_implicit_block(state);
  if (state.has_implicit_block && controls_transaction(statement_info)) {
    CO_RETURN_IF_FAILED(adjust_implicit_block(state, run));
  }
  CO_RETURN_IF_FAILED(admit_statement(state, run.execution));
  ++state.statements;
  if (commits) {
    CO_RETURN_IF_FAILED(check_commit_statement(state, statement_info));
  }

  plan_run(state, run);
  if (needs_implicit_block(state, run)) {
    open_implicit_block(state);
    CO_RETURN_IF_FAILED(sync(state));
  }
  for (const StatementCheck* check : kChecks) {
    if (check->applies_to(state, run)) CO_RETURN_IF_FAILED(check->before_execute(state, run));
  }
  // The checks have opened a batch. If that fails inside a block, so does the statement behind it.
  if (is_self_syncing(run) && upstream.batch_open()) {
    if (upstream.in_block()) {
      upstream.sync();
    } else {
      CO_RETURN_IF_FAILED(sync(state));
    }
  }

  const std::uint64_t previous_request = upstream.sent();
  send_statement(state, run);
  for (const StatementCheck* check : kChecks) {
    if (check->applies_to(state, run)) check->on_sent(state, run);
  }
  if (run.is_pipelined) {
    upstream.flush();
    co_return StepResult::kOk;
  }

  const StepResult result = co_await wait_for_statement(state, run);
  if (upstream.get_last_completed_statement() > previous_request)
    record_completion(state, run.execution);
  if (result == StepResult::kFailed) co_return result;
  for (const StatementCheck* check : std::views::reverse(kChecks)) {
    if (check->applies_to(state, run)) CO_RETURN_IF_FAILED(check->after_execute(state, run));
  }
  co_return StepResult::kOk;
}

AsyncStep end_batch(SessionState& state) {
  const bool commits =
      state.has_implicit_block || (state.upstream.batch_open() && !state.upstream.in_block());
  if (commits && state.writes && !state.failed)
    co_await run_before_commit(state, CommitCause::kEndOfBatch);
  if (state.has_implicit_block) co_return co_await close_implicit_block(state);
  co_return co_await sync(state);
}

Task report_ready(SessionState& state) {
  if (state.upstream.batch_open() || state.has_implicit_block) co_await end_batch(state);
  state.deliver_held_completion();
  state.rest();
  state.tracker.close_all();
  state.has_unreported_commit = state.writes && !state.failed && !state.upstream.in_block();
  if (settings_need_refresh(state)) co_await refresh_settings(state);
  if (needs_counter_flush(state)) co_await flush_counters(state);
  // The server may be in the middle of a notice.
  co_await state.until(Wait::kServer);

  state.setup.parameters.report_changes(state.to_client);
  state.to_client.append(protocol::backend::ready_for_query(state.upstream.status()));
  state.failed = false;
  state.has_unreported_commit = false;
  state.probed_notices = Queue<std::size_t>();
  state.deadlines.statement.stop();
}

void notify_transaction_end(SessionState& state, TransactionOutcome outcome) {
  if (!state.writes) return;
  for (const StatementCheck* check : kChecks) check->on_transaction_end(state, outcome);
}

}  // namespace pgtether::session
