#include "config/sql_check.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "config/keys.h"
#include "rules/execution_plan.h"
#include "rules/name_patterns.h"
#include "rules/sql/script_reader.h"
#include "rules/statement_registry.h"

namespace pgtether::config {
namespace {

using sql::Statement;

constexpr std::size_t kExcerptBytes = 96;

// On one line, and up to its first string where that may be a password.
std::string make_excerpt(std::string_view statement) {
  std::string text(statement);
  std::ranges::replace_if(text, absl::ascii_isspace, ' ');
  absl::RemoveExtraAsciiWhitespace(&text);
  std::size_t shown = kExcerptBytes;
  if (const std::size_t word = absl::AsciiStrToLower(text).find("password");
      word != std::string::npos) {
    shown = std::min({shown, text.find_first_of("'$", word), text.find("password=", word)});
  }
  const std::string_view clipped = sql::clip(text, shown, sql::Encoding::kUtf8);
  return fmt::format("{}{}", clipped, clipped.size() < text.size() ? "…" : "");
}

std::vector<std::string_view> list_budget_keys(const Statement& statement,
                                               const ExecutionPlan& plan) {
  std::vector<std::string_view> keys = {"statement_timeout", "lock_timeout", "quotas"};
  if (!controls_transaction(statement) &&
      (statement.changes != sql::Changes::kInTag || statement.has_returning)) {
    keys.insert(keys.end(),
                {statement.reads_only_catalogs ? "max_catalog_rows" : "max_rows", "max_bytes"});
  }
  if (plan.measures_effect) {
    keys.insert(keys.end(), {"max_rows_changed", "max_rows_inserted", "max_rows_changed_per_hour"});
  }
  if (plan.measures_effect || statement.kind == sql::Kind::kDropDatabase)
    keys.emplace_back("max_rows_dropped");
  if (plan.checks_cost) keys.emplace_back("max_cost");
  return keys;
}

std::string describe_budgets(const Statement& statement, const ExecutionPlan& plan,
                             const Policy& policy) {
  const std::vector<std::string_view> keys = list_budget_keys(statement, plan);
  std::vector<std::string> limits;
  for (const auto& key : policy_keys()) {
    if (std::ranges::count(keys, key.name) == 0) continue;
    const std::string limit = key.show(policy);
    if (!limit.empty() && limit != "unlimited")
      limits.push_back(fmt::format("{} {}", key.name, limit));
  }
  return limits.empty() ? "none" : fmt::to_string(fmt::join(limits, ", "));
}

std::string_view describe_gate(const ExecutionPlan& plan, const Policy& policy) {
  switch (policy.enforced() ? plan.gate : Gate::kObserving) {
    case Gate::kObserving:
      return "no; the policy only observes";
    case Gate::kControlsTransaction:
      return "no; it controls the transaction";
    case Gate::kCommitsItself:
      return "no; it commits by itself, so a trip can only cancel it";
    case Gate::kNothingToUndo:
      return "no; a read in a read-only session leaves nothing to undo";
    case Gate::kInBlock:
    case Gate::kClosed:
      break;
  }
  return plan.checks_unfiltered_write ? "yes; it has no WHERE clause, so it does not run if its "
                                        "table is over max_rows_changed"
                                      : "yes; it cannot commit until it has ended within budget";
}

std::string describe_verdict(const Statement& statement, const std::optional<Violation>& refusal,
                             const Policy& policy, bool is_disposable) {
  const bool is_refused = refusal && policy.enforced();
  std::string text = "   verdict: allowed\n";
  if (refusal) {
    const CodeInfo& code = info(refusal->code);
    text = fmt::format("   verdict: {} with {} ({})\n   reason:  {}\n",
                       is_refused ? "refused" : "allowed by mode observe; enforce would refuse it",
                       code.name, code.sqlstate, refusal->message);
  }
  text += fmt::format("   needs:   {}; policy {} gives {}\n", to_string(statement.needs),
                      policy.name, to_string(policy.access));
  if (is_refused) return text;
  const ExecutionPlan plan = plan_execution(statement, policy, {.is_disposable = is_disposable});
  return text + fmt::format("   budgets: {}\n   gated:   {}\n",
                            describe_budgets(statement, plan, policy), describe_gate(plan, policy));
}

}  // namespace

SqlCheck check_sql(std::string_view sql, const Policy& policy, const DatabaseScope& databases) {
  const auto shared_policy = std::make_shared<const Policy>(policy);
  const bool is_disposable =
      matches_any_pattern(policy.disposable_databases, databases.default_database);
  StatementRegistry registry;
  sql::ScriptReader script(sql, {});
  SqlCheck result;
  int number = 0;
  while (auto next = script.read_next(policy)) {
    const Execution execution =
        registry.resolve({std::move(next->statement_info), next->text}, shared_policy);
    const Statement& statement = execution.statement_info;
    const std::optional<Violation> refusal =
        statement.refusal ? statement.refusal : check_database_names(statement, databases, policy);
    registry.follow(execution, shared_policy);

    if (++number > 1) result.text += '\n';
    result.text += fmt::format("{}. {}\n{}", number, make_excerpt(next->text),
                               describe_verdict(statement, refusal, policy, is_disposable));
    result.any_refused = result.any_refused || (refusal && policy.enforced());
  }
  return result;
}

}  // namespace pgtether::config
