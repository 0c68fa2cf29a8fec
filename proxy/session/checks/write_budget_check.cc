#include "proxy/session/checks/write_budget_check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "proxy/session/gate.h"
#include "proxy/session/implicit_block.h"
#include "proxy/session/internal_query.h"
#include "proxy/session/writes/columns.h"
#include "proxy/session/writes/dropped_rows.h"
#include "proxy/session/writes/inner_commit.h"
#include "proxy/session/writes/write_state.h"

namespace pgtether::session {
namespace {

Violation make_holdable_cursor_violation() {
  return make_unmeasurable_violation(
      "a cursor WITH HOLD tried to write while the transaction committed, and all was rolled back; "
      "run its query as a statement of its own");
}

bool may_write_without_tag(const sql::Statement& statement_info) {
  return statement_info.changes == sql::Changes::kHidden ||
         statement_info.routine != sql::Routine::kNone;
}

UndoMethod select_undo_method(const SessionState& state, const StatementRun& run) {
  const Upstream& upstream = state.upstream;
  if (!run.plan.counts_dropped_rows) return UndoMethod::kNone;
  // A rollback would close the client's portals.
  if (!upstream.in_block() && !upstream.batch_ran_statement() && !state.registry.has_named_portal())
    return UndoMethod::kRollback;
  // Few functions drop anything, so one is not worth a block of the proxy's or many
  // subtransactions.
  const bool is_function = run.get_statement_info().routine == sql::Routine::kFunction;
  return is_function && !state.writes->has_rewritten_table() &&
                 !(upstream.in_block() && state.writes->can_add_subtransaction())
             ? UndoMethod::kNone
             : UndoMethod::kSavepoint;
}

// Only for the wording of an error: marks the tables that a foreign key's cascade can have reached.
AsyncStep mark_cascades(SessionState& state, WriteCharge& charge) {
  static const std::string kSql = qualify_sql(fmt::format(
      "SELECT {} FROM @pg_class child WHERE oid = ANY ($1) AND EXISTS (SELECT FROM @pg_constraint "
      "WHERE conrelid = child.oid AND confdeltype = 'c' AND confrelid <> conrelid AND confrelid = "
      "ANY ($1))",
      make_utf8_value_sql(make_table_name_sql("child"))));

  std::vector<std::uint32_t> oids;
  for (const MeasuredTable& table : state.writes->probe.get_tables()) {
    const auto entry = charge.charged.tables.find(table.name);
    if (entry != charge.charged.tables.end() && entry->second.deleted.value > 0)
      oids.push_back(table.oid);
  }
  if (oids.size() < 2) co_return StepResult::kOk;

  const std::string argument =
      protocol::frontend::text_argument(fmt::format("{{{}}}", fmt::join(oids, ",")));
  const InternalStatement query{.sql = kSql, .arguments = argument};
  const std::optional<InternalRows> rows = co_await run_internal_query(state, query);
  if (!rows) co_return StepResult::kFailed;
  for (const InternalRow& row : *rows) {
    const auto entry = charge.charged.tables.find(decode_utf8_value(row.at(0)));
    if (entry != charge.charged.tables.end()) entry->second.is_deleted_by_cascade = true;
  }
  co_return StepResult::kOk;
}

AsyncStep apply_charge(SessionState& state, WriteCharge charge, ChargeScope scope) {
  WriteAccount& account = state.writes->account;
  if (auto refusal = state.writes->check_tracking())
    co_return co_await enforce(state, *std::move(refusal));
  if (account.check_limits(charge, scope)) CO_RETURN_IF_FAILED(mark_cascades(state, charge));
  std::optional<Violation> violation = account.add_charge(charge, scope);
  if (!violation) co_return StepResult::kOk;
  co_return co_await enforce(state, *std::move(violation));
}

// Runs what the commit would, and measures it.
AsyncStep fire_deferred_triggers(SessionState& state) {
  static const Execution kCommit;
  EffectProbe& probe = state.writes->probe;
  // Outside a block, SET CONSTRAINTS would put a warning in the server's log.
  open_implicit_block(state);
  const bool needs_savepoint = state.writes->has_rewritten_table();
  if (needs_savepoint) state.upstream.send_savepoint(make_internal_request());
  probe.send_baseline_query();
  probe.send_bind(kCommit);
  state.upstream.send_internal({"SET CONSTRAINTS ALL IMMEDIATE"},
                               make_internal_request(Origin::kStandIn));
  probe.send_execute();
  if (needs_savepoint) state.upstream.send_release_savepoint(make_internal_request());
  return wait_until_idle(state);
}

bool is_followed_by_commit(const SessionState& state, const StatementRun& run) {
  if (state.upstream.in_block() && !state.has_implicit_block) return false;
  return run.carrier == Carrier::kExecute ? state.inbox.next_is(protocol::frontend::kSync)
                                          : !run.is_in_script;
}

AsyncStep check_effect(SessionState& state, StatementRun& run) {
  WriteState& writes = *state.writes;
  const sql::Statement& statement_info = run.get_statement_info();
  // Nothing but its data may follow a COPY FROM STDIN until it has ended.
  if (statement_info.copies_in) {
    if (statement_info.copy_freeze) writes.probe.send_bind(run.execution);
    writes.probe.send_execute();
    CO_RETURN_IF_FAILED(wait_until_idle(state));
  }
  const auto& tables = writes.probe.get_tables();
  const auto foreign =
      std::ranges::find(tables, MeasuredTable::Kind::kForeign, &MeasuredTable::kind);
  if (foreign != tables.end() && may_write_without_tag(statement_info) &&
      run.plan.write_limits.has_any()) {
    CO_RETURN_IF_FAILED(
        enforce(state, make_unmeasurable_violation("it can write to a foreign table, for which the "
                                                   "server counts no rows; use a plain INSERT, "
                                                   "UPDATE or DELETE")));
  }
  std::optional<WriteCharge> charge = co_await measure_statement(state, run);
  if (!charge) co_return StepResult::kFailed;
  if (run.has_savepoint && !charge->effect.tables.empty()) writes.note_subtransaction_write();
  if (may_have_updated_own_columns(state, *charge))
    CO_RETURN_IF_FAILED(exempt_own_columns(state, run.execution.text, *charge));
  // The error advises a limit, which has to cover the statement's deferred triggers too.
  if (writes.probe.may_have_deferred_triggers() && state.policy().enforced() &&
      is_followed_by_commit(state, run) && writes.account.exceeds_any_budget(*charge)) {
    CO_RETURN_IF_FAILED(fire_deferred_triggers(state));
    charge->add(writes.take_charge_without_counts());
  }
  co_return co_await apply_charge(state, *std::move(charge), ChargeScope::kNewStatement);
}

}  // namespace

AsyncStep WriteBudgetCheck::before_execute(SessionState& state, StatementRun& run) const {
  if (!state.writes) state.writes = std::make_unique<WriteState>(state);
  WriteState& writes = *state.writes;
  const sql::Statement& statement_info = run.get_statement_info();
  if (run.plan.measures_effect && can_commit_inside(state, statement_info)) {
    CO_RETURN_IF_FAILED(prevent_inner_commit(state, run));
  }
  if (!run.plan.measures_effect) {
    writes.probe.note_unmeasured_statement(run.execution);
    co_return StepResult::kOk;
  }

  run.request.is_measured = true;
  run.undo_method = select_undo_method(state, run);
  run.request.holds_first_row = run.undo_method != UndoMethod::kNone;
  // The server refuses these two inside a subtransaction.
  const bool can_be_nested = !statement_info.copy_freeze && !statement_info.commits_itself;
  run.has_savepoint =
      run.undo_method == UndoMethod::kSavepoint ||
      (writes.has_rewritten_table() && run.plan.write_limits.dropped && can_be_nested);
  if (run.has_savepoint) {
    run.is_pipelined = false;
    open_implicit_block(state);
    state.upstream.send_savepoint(make_internal_request());
  }
  writes.probe.send_baseline_query();
  if (!statement_info.copy_freeze) writes.probe.send_bind(run.execution);
  co_return StepResult::kOk;
}

void WriteBudgetCheck::on_sent(SessionState& state, const StatementRun& run) const {
  if (!run.plan.measures_effect || run.get_statement_info().copies_in) return;
  if (run.is_pipelined) state.writes->note_pipelined_statement();
  state.writes->probe.send_execute();
}

AsyncStep WriteBudgetCheck::after_execute(SessionState& state, StatementRun& run) const {
  WriteState& writes = *state.writes;
  writes.account.follow_savepoint(run.get_statement_info());
  writes.error_substitution = {};
  if (!run.plan.measures_effect) co_return StepResult::kOk;

  CO_RETURN_IF_FAILED(check_effect(state, run));
  if (!run.has_savepoint) co_return StepResult::kOk;
  state.upstream.send_release_savepoint(make_final_request(Origin::kInternal));
  // An error from it has to arrive in place of the completion, or else at the Sync.
  if (run.carrier != Carrier::kExecute || state.inbox.next_is(protocol::frontend::kSync))
    co_return StepResult::kOk;
  co_return co_await wait_until_idle(state);
}

// Deferred triggers and the queries of cursors WITH HOLD run during the commit, after which nothing
// can be undone. So the triggers are fired and measured first, and the cursors run read-only.
AsyncStep WriteBudgetCheck::before_commit(SessionState& state, CommitCause cause) const {
  WriteState& writes = *state.writes;
  if (writes.has_work_at_commit()) {
    CO_RETURN_IF_FAILED(fire_deferred_triggers(state));
    const ChargeScope scope = cause == CommitCause::kStatement ? ChargeScope::kNewStatement
                                                               : ChargeScope::kPreviousStatement;
    CO_RETURN_IF_FAILED(apply_charge(state, writes.take_charge_without_counts(), scope));

    if (writes.probe.has_holdable_cursor() && state.policy().enforced()) {
      state.upstream.send_internal({"SET TRANSACTION READ ONLY"},
                                   make_final_request(Origin::kInternal));
      writes.error_substitution = {info(Code::kReadonlyViolation).sqlstate,
                                   make_holdable_cursor_violation};
    }
  }
  writes.is_committing = true;
  co_return StepResult::kOk;
}

void WriteBudgetCheck::on_transaction_end(SessionState& state, TransactionOutcome outcome) const {
  state.writes->end_transaction(outcome);
}

}  // namespace pgtether::session
