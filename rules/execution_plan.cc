#include "rules/execution_plan.h"

namespace pgtether {
namespace {

bool may_drop_rows(const sql::Statement& statement) {
  return statement.is_destructive_ddl || statement.routine != sql::Routine::kNone;
}

bool needs_measurement(const sql::Statement& statement, const Policy& policy,
                       const ExecutionContext& context) {
  if (statement.may_write == sql::MayWrite::kNo || context.in_failed_block) return false;
  // Measuring takes a snapshot, after which the server would refuse SET TRANSACTION.
  if (statement.kind == sql::Kind::kSetConstraints && !context.has_deferred_triggers) return false;
  return measures_writes(policy, context.is_disposable);
}

Gate select_gate(const sql::Statement& statement, const Policy& policy,
                 const ExecutionContext& context, bool measures_effect) {
  if (controls_transaction(statement)) return Gate::kControlsTransaction;
  if (statement.commits_itself) return Gate::kCommitsItself;
  if (context.in_block) return Gate::kInBlock;
  if (measures_effect) return Gate::kClosed;
  if (!policy.enforced()) return Gate::kObserving;

  const bool is_empty = statement.span.length == 0 && statement.kind == sql::Kind::kOther;
  const bool is_read_only = policy.access == Access::kReadOnly && context.is_read_only_by_default;
  const bool is_harmless = statement.pure_read && (is_empty || is_read_only);
  return is_harmless && !context.has_uncommitted_effects ? Gate::kNothingToUndo : Gate::kClosed;
}

}  // namespace

bool needs_cost_check(const sql::Statement& statement, const Policy& policy) {
  return policy.max_cost && statement.plannable;
}

bool measures_writes(const Policy& policy, bool is_disposable) {
  return policy.access > Access::kReadOnly &&
         (policy.is_write_call || get_write_limits(policy, is_disposable).has_any());
}

bool may_be_replayed(const sql::Statement& statement) { return may_drop_rows(statement); }

ExecutionPlan plan_execution(const sql::Statement& statement, const Policy& policy,
                             const ExecutionContext& context) {
  const bool measures_effect = needs_measurement(statement, policy, context);
  ExecutionPlan plan{.gate = select_gate(statement, policy, context, measures_effect),
                     .can_be_pipelined = statement.is_plain_insert,
                     .checks_cost = needs_cost_check(statement, policy),
                     .write_limits = get_write_limits(policy, context.is_disposable),
                     .measures_effect = measures_effect};
  if (!measures_effect) return plan;

  // Counting runs the statement twice, which observe mode does only for plain DDL.
  plan.counts_dropped_rows =
      (plan.write_limits.dropped || policy.is_write_call) &&
      (policy.enforced() ? may_drop_rows(statement) : statement.is_destructive_ddl);
  plan.checks_unfiltered_write =
      statement.unfiltered_write && plan.write_limits.changed && policy.enforced();
  plan.forbids_inner_commit = policy.enforced() && policy.access < Access::kUnrestricted;
  return plan;
}

}  // namespace pgtether
