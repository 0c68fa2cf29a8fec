#include "proxy/session/writes/dropped_rows.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "proxy/session/gate.h"
#include "proxy/session/implicit_block.h"
#include "proxy/session/internal_query.h"
#include "proxy/session/writes/columns.h"
#include "proxy/session/writes/row_count.h"
#include "proxy/session/writes/write_state.h"

namespace pgtether::session {
namespace {

Async<std::optional<InternalRows>> run_owned_sql(SessionState& state, std::string sql) {
  const InternalStatement statement{sql};
  co_return co_await run_internal_query(state, statement);
}

QueryRunner make_query_runner(SessionState& state) {
  return [&state](std::string sql) { return run_owned_sql(state, std::move(sql)); };
}

const CountTarget* find_target(const std::vector<CountTarget>& targets, const Drop& drop) {
  const auto target = std::ranges::find_if(targets, [&](const CountTarget& candidate) {
    return candidate.drop.oid == drop.oid && candidate.drop.column == drop.column;
  });
  return target == targets.end() ? nullptr : &*target;
}

// A table with a new file has either kept all its rows, in a rewrite, or lost them all. Moves those
// that have lost them to `effect.drops`.
AsyncStep classify_replaced_tables(SessionState& state, const StatementRun& run,
                                   StatementEffect& effect) {
  const std::vector<ReplacedTable> tables = std::exchange(effect.replaced_tables, {});
  std::vector<Drop> drops;
  drops.reserve(tables.size());
  for (const ReplacedTable& table : tables) drops.push_back(table.drop);
  const QueryRunner run_query = make_query_runner(state);
  std::optional<std::vector<CountTarget>> targets = co_await describe_targets(run_query, drops);
  if (!targets) co_return StepResult::kFailed;

  const bool has_own_counters = run.has_savepoint || run.undo_method == UndoMethod::kRollback;
  for (const ReplacedTable& table : tables) {
    const Rows inserted_rows = has_own_counters ? table.inserted_rows : table.insert_counter;
    const CountTarget* target = find_target(*targets, table.drop);
    if (target != nullptr && target->max_rows > inserted_rows) {
      CountTarget counted = *target;
      const Rows max_count = inserted_rows + Rows{1};
      const bool is_counted = co_await count_targets(run_query, std::span(&counted, 1), max_count);
      if (!is_counted) co_return StepResult::kFailed;
      if (counted.row_count > inserted_rows) continue;
    }
    // Its columns' values are among the rows.
    std::erase_if(effect.drops, [&](const Drop& drop) { return drop.oid == table.drop.oid; });
    effect.drops.push_back(table.drop);
  }
  co_return StepResult::kOk;
}

// Derives the effect from the latest measurement, with all its drops identified.
Async<std::optional<StatementEffect>> identify_drops(SessionState& state, const StatementRun& run) {
  const sql::Statement& statement_info = run.get_statement_info();
  StatementEffect effect = state.writes->take_effect(statement_info);
  StepResult step = StepResult::kOk;
  if (!statement_info.overwritten_columns.empty())
    step = co_await add_overwritten_columns(state, statement_info, effect);
  if (step == StepResult::kOk && !effect.replaced_tables.empty())
    step = co_await classify_replaced_tables(state, run, effect);
  if (step == StepResult::kFailed) co_return std::nullopt;
  co_return effect;
}

WriteCharge make_counted_charge(StatementEffect effect, const std::vector<CountTarget>& targets) {
  for (const Drop& drop : effect.drops) {
    if (const CountTarget* target = find_target(targets, drop)) {
      add_counted_drop(effect.charge, *target);
    } else {
      add_uncounted_drop(effect.charge, drop,
                         "the statement drops something else each time it runs");
    }
  }
  return std::move(effect.charge);
}

// Either way it leaves a transaction block open, which LOCK needs.
void send_undo(SessionState& state, UndoMethod method) {
  if (method == UndoMethod::kSavepoint) {
    state.upstream.send_rollback_to_savepoint(make_internal_request());
    return;
  }
  open_implicit_block(state);
  state.upstream.send_internal({"ROLLBACK AND CHAIN"}, make_internal_request());
}

void send_lock(SessionState& state, const std::vector<CountTarget>& targets) {
  std::vector<std::string> tables;
  for (const CountTarget& target : targets) {
    if (target.is_lockable) tables.push_back("ONLY " + target.table_sql);
  }
  if (tables.empty()) return;
  const std::string sql = fmt::format("LOCK TABLE {}", fmt::join(tables, ", "));
  state.upstream.send_internal({sql}, make_internal_request());
}

// After the statement has been undone. Fails if it would exceed a budget.
Async<std::optional<std::vector<CountTarget>>> count_and_check(SessionState& state,
                                                               const StatementEffect& effect,
                                                               Limit<Rows> limit) {
  const QueryRunner run_query = make_query_runner(state);
  std::optional<std::vector<CountTarget>> targets =
      co_await describe_targets(run_query, effect.drops);
  if (!targets) co_return std::nullopt;
  const bool is_counted = co_await count_dropped_rows(run_query, *targets, limit);
  if (!is_counted) co_return std::nullopt;

  const WriteCharge charge = make_counted_charge(effect, *targets);
  WriteAccount& account = state.writes->account;
  if (!state.policy().enforced() || !account.check_limits(charge, ChargeScope::kNewStatement))
    co_return targets;
  co_await fail(state, *account.add_charge(charge, ChargeScope::kNewStatement));
  co_return std::nullopt;
}

// The client has had the notices of the first run, and gets the result of this one.
AsyncStep replay_statement(SessionState& state, const StatementRun& run) {
  EffectProbe& probe = state.writes->probe;
  Request request = run.request;
  request.hides_notices = true;
  request.portal.reset();
  state.discard_held_completion();
  probe.send_baseline_query();
  probe.send_bind(run.execution);
  send_replay(state.upstream, run, std::move(request));
  probe.send_execute();
  return wait_until_idle(state);
}

std::string_view find_replay_obstacle(const SessionState& state, const StatementRun& run) {
  if (run.undo_method == UndoMethod::kNone) {
    return state.policy().enforced() ? kDroppedInsideStatement
                                     : "observe mode does not run a routine twice";
  }
  return state.held_completion.is_whole_result
             ? ""
             : "the statement has returned more than one short row";
}

}  // namespace

Async<std::optional<WriteCharge>> measure_statement(SessionState& state, const StatementRun& run) {
  const Limit<Rows>& limit = run.plan.write_limits.dropped;
  std::optional<StatementEffect> effect = co_await identify_drops(state, run);
  if (!effect) co_return std::nullopt;
  if (const std::string_view obstacle = find_replay_obstacle(state, run);
      effect->drops.empty() || !obstacle.empty()) {
    co_return make_uncounted_charge(*std::move(effect), obstacle);
  }

  send_undo(state, run.undo_method);
  // The first count takes no lock that would block the application, and most refusals end there.
  // The second, under the locks, sees every row that the replay will drop.
  std::optional<std::vector<CountTarget>> targets = co_await count_and_check(state, *effect, limit);
  if (!targets) co_return std::nullopt;
  send_lock(state, *targets);
  targets = co_await count_and_check(state, *effect, limit);
  if (!targets) co_return std::nullopt;

  const StepResult step = co_await replay_statement(state, run);
  if (step == StepResult::kFailed) co_return std::nullopt;
  effect = co_await identify_drops(state, run);
  if (!effect) co_return std::nullopt;
  co_return make_counted_charge(*std::move(effect), *targets);
}

}  // namespace pgtether::session
