#include "rules/writes/budgets.h"

#include <fmt/format.h>

#include <memory>
#include <utility>

#include "rules/writes/database_scope.h"

namespace pgtether {
namespace {

Rows get_updated_and_deleted(const TableEffect& table) { return table.updated + table.deleted; }
Rows get_inserted(const TableEffect& table) { return table.inserted; }
Rows get_dropped(const TableEffect& table) { return table.dropped; }

struct Budget {
  std::string_view key;
  Code code;
  Rows (*get_rows)(const TableEffect&);
};

constexpr Budget kChangedBudget{"max_rows_changed", Code::kRowsChangedLimit,
                                get_updated_and_deleted};
constexpr Budget kHourlyBudget{"max_rows_changed_per_hour", Code::kRowsChangedLimit,
                               get_updated_and_deleted};
constexpr Budget kInsertedBudget{"max_rows_inserted", Code::kRowsChangedLimit, get_inserted};
constexpr Budget kDroppedBudget{"max_rows_dropped", Code::kRowsDroppedLimit, get_dropped};

// "50001 rows (orders 50000 by cascade, customers 1)"
std::string describe_rows(const WriteEffect& effect, const Budget& budget) {
  const TableEffect total = effect.get_total();
  const Rows rows = budget.get_rows(total);
  std::string count = fmt::format("{}{} row{}", total.is_lower_bound ? "at least " : "", rows.value,
                                  rows.value == 1 ? "" : "s");
  if (effect.tables.size() == 1 && effect.tables.contains(WriteEffect::kUnknownTable)) return count;
  return fmt::format("{} ({})", rows.value == 0 ? "rows" : count,
                     describe_tables(effect, budget.get_rows));
}

std::string describe_advice(const WriteEffect& effect, const Budget& budget) {
  const TableEffect total = effect.get_total();
  const std::string advice = fmt::format("ask the user to raise {}", budget.key);
  return total.is_lower_bound ? advice
                              : fmt::format("{} to {}", advice, budget.get_rows(total).value);
}

std::string_view describe_subject(const Policy& policy) {
  return policy.is_write_call ? "the call" : "statement";
}

std::string_view describe_rollback(const Policy& policy) {
  return policy.enforced() ? "was rolled back" : "would have been rolled back";
}

std::string_view select_change_verb(const TableEffect& total) {
  if (total.updated.value == 0) return "deleted";
  return total.deleted.value == 0 ? "updated" : "changed";
}

Violation make_violation(const Budget& budget, Rows limit, Rows observed, WriteEffect effect,
                         std::string_view text) {
  return {.code = budget.code,
          .message = fmt::format("pgtether: {}", text),
          .limit = limit.value,
          .observed = observed.value,
          .budget = budget.key,
          .effect = std::make_shared<const WriteEffect>(std::move(effect))};
}

Violation make_statement_violation(const Budget& budget, Rows limit, const WriteCharge& charge,
                                   const Policy& policy, std::string_view verb,
                                   std::string_view first_advice) {
  return make_violation(
      budget, limit, budget.get_rows(charge.charged.get_total()), charge.effect,
      fmt::format("{} {} {}, over {} ({}), and {}; {}{}", describe_subject(policy), verb,
                  describe_rows(charge.charged, budget), budget.key, limit.value,
                  describe_rollback(policy), first_advice,
                  describe_advice(charge.charged, budget)));
}

Violation make_uncounted_drop_violation(Rows limit, const WriteCharge& charge,
                                        const Policy& policy) {
  return make_violation(
      kDroppedBudget, limit, charge.charged.get_total().dropped, charge.effect,
      fmt::format("{} dropped {} that cannot be counted against max_rows_dropped ({}) because {}, "
                  "and {}; ask the user to set max_rows_dropped to {}",
                  describe_subject(policy), describe_rows(charge.charged, kDroppedBudget),
                  limit.value, charge.uncounted_reason, describe_rollback(policy),
                  charge.max_dropped ? std::to_string(charge.max_dropped->value) : "unlimited"));
}

}  // namespace

void WriteCharge::add(const WriteCharge& other) {
  effect.add(other.effect);
  charged.add(other.charged);
  hourly += other.hourly;
  max_dropped = max_dropped && other.max_dropped ? Limit<Rows>(*max_dropped + *other.max_dropped)
                                                 : std::nullopt;
  if (uncounted_reason.empty()) uncounted_reason = other.uncounted_reason;
  created.insert(created.end(), other.created.begin(), other.created.end());
}

std::optional<Violation> check_write_limits(const WriteCharge& charge, const WriteLimits& limits,
                                            const Policy& policy) {
  const TableEffect total = charge.charged.get_total();
  if (exceeds(total.dropped, limits.dropped)) {
    return make_statement_violation(kDroppedBudget, *limits.dropped, charge, policy, "dropped",
                                    "do not remove the data another way, but ");
  }
  if (limits.dropped && (!charge.max_dropped || exceeds(*charge.max_dropped, limits.dropped))) {
    return make_uncounted_drop_violation(*limits.dropped, charge, policy);
  }
  if (exceeds(get_updated_and_deleted(total), limits.changed)) {
    return make_statement_violation(kChangedBudget, *limits.changed, charge, policy,
                                    select_change_verb(total), "check its WHERE clause, or ");
  }
  if (exceeds(total.inserted, limits.inserted)) {
    return make_statement_violation(kInsertedBudget, *limits.inserted, charge, policy, "inserted",
                                    "insert fewer rows at a time, or ");
  }
  return std::nullopt;
}

Violation make_hourly_violation(const WriteCharge& charge, const WriteHistory::Excess& excess,
                                Rows limit, const Policy& policy) {
  Violation violation = make_violation(
      kHourlyBudget, limit, excess.total, charge.effect,
      fmt::format("{} {} {}, which makes {} in the last hour, over {} ({}), and {}; stop, and "
                  "ask the user to raise {}",
                  describe_subject(policy), select_change_verb(charge.charged.get_total()),
                  describe_rows(charge.charged, kHourlyBudget), excess.total.value,
                  kHourlyBudget.key, limit.value, describe_rollback(policy), kHourlyBudget.key));
  if (excess.retry_after) violation.retry_after_s = excess.retry_after->count();
  return violation;
}

Violation make_unfiltered_write_violation(WriteEffect effect, Rows limit) {
  const TableEffect total = effect.get_total();
  const std::string text = fmt::format(
      "statement has no WHERE clause and would {} {}, over max_rows_changed ({}), so it did not "
      "run; "
      "add a WHERE clause, or {}",
      total.deleted.value > 0 ? "delete" : "update", describe_rows(effect, kChangedBudget),
      limit.value, describe_advice(effect, kChangedBudget));
  return make_violation(kChangedBudget, limit, get_updated_and_deleted(total), std::move(effect),
                        text);
}

Violation make_drop_database_violation(std::string_view database, const WriteCharge& charge,
                                       Rows limit) {
  const Rows counted = charge.charged.get_total().dropped;
  const std::string loss =
      counted > limit
          ? fmt::format("{}, over max_rows_dropped ({})",
                        describe_rows(charge.charged, kDroppedBudget), limit.value)
          : fmt::format("rows that cannot be counted against max_rows_dropped ({}) because {}",
                        limit.value, charge.uncounted_reason);
  return make_violation(
      kDroppedBudget, limit, counted, charge.effect,
      fmt::format("dropping database {} would remove {}, so the statement did not run; "
                  "ask the user to add the database to disposable_databases",
                  quote_database_name(database), loss));
}

Violation make_unmeasurable_violation(std::string_view cause) {
  return {
      Code::kStatementDenied,
      fmt::format("pgtether: the write budgets cannot measure this statement, because {}", cause)};
}

}  // namespace pgtether
