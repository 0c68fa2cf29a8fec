#include "proxy/session/checks/cost_check.h"

#include <fmt/format.h>

#include "proxy/session/gate.h"
#include "proxy/session/internal_query.h"

namespace pgtether::session {
namespace {

// The first node is the root. JSON, because in a text plan an alias could pose as a cost.
std::optional<double> read_total_cost(std::string_view plan) {
  constexpr std::string_view kKey = R"("Total Cost": )";
  const std::size_t offset = plan.find(kKey);
  if (offset == std::string_view::npos) return std::nullopt;
  return parse_number<double>(plan.substr(offset + kKey.size()));
}

}  // namespace

AsyncStep check_cost(SessionState& state, const Execution& execution,
                     std::optional<InternalStatement> bound, std::ptrdiff_t position_shift) {
  const auto [prefix, span] = *execution.statement_info.plannable;
  const std::string head = fmt::format("EXPLAIN (FORMAT JSON) {}", prefix);
  const std::string text = fmt::format("{}{}", head, span.in(execution.text));
  position_shift += state.setup.parameters.positions_in(execution.text.substr(0, span.offset));

  InternalStatement explain = bound.value_or(InternalStatement());
  explain.sql = text;
  Request request = make_internal_request();
  request.position_shift = position_shift - std::ssize(head);
  if (!bound) request.parameterless_sql = text;
  const std::optional<InternalRows> rows = co_await run_internal_query(state, explain, request);
  if (!rows) co_return StepResult::kFailed;

  // EXPLAIN EXECUTE does not look inside a COPY, say, that was prepared by Parse.
  const std::string_view plan = get_single_value(*rows);
  const std::optional<double> estimate = read_total_cost(plan);
  if (!estimate && plan.find(R"("Utility Statement")") != std::string_view::npos) {
    co_return co_await enforce(state, too_indirect());
  }
  // What has no plan, such as a statement that a rule rewrites to nothing, has no cost.
  const double cost = estimate.value_or(0);
  const double limit = *state.policy().max_cost;
  if (cost <= limit) co_return StepResult::kOk;
  co_return co_await enforce(state, cost_limit(limit, cost));
}

AsyncStep CostCheck::before_execute(SessionState& state, StatementRun& run) const {
  const bool joins_batch = state.upstream.batch_open();
  CO_RETURN_IF_FAILED(check_cost(state, run.execution, std::nullopt, run.position_shift));
  if (joins_batch) co_return StepResult::kOk;
  // PostgreSQL 18 takes a batch's second statement to be inside a transaction block.
  co_return co_await sync(state);
}

}  // namespace pgtether::session
