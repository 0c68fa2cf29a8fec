#include "proxy/session/checks/unfiltered_write_check.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "proxy/session/gate.h"
#include "proxy/session/internal_query.h"
#include "proxy/session/writes/row_count.h"
#include "rules/writes/budgets.h"

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;

// Returns no row unless the table's rows are those that the statement would change. With a rule or
// row-level security they may differ, and without the privileges the server has its own error.
const std::string& get_target_sql() {
  static const std::string kSql = qualify_sql(fmt::format(
      "SELECT oid::@regclass, {} FROM @pg_class target "
      "WHERE oid = @to_regclass($1) AND relkind = ANY ('{{r,p}}') AND relpersistence <> 't' "
      "AND NOT relhasrules AND NOT @row_security_active(oid) "
      "AND @has_table_privilege(oid, 'SELECT') AND @has_table_privilege(oid, $2)",
      make_utf8_value_sql(make_table_name_sql("target"))));
  return kSql;
}

// The statement's own faults, such as an unknown column, come before the budget.
void send_analysis(SessionState& state, const StatementRun& run) {
  const std::string_view text = run.execution.text;
  const Request request{
      .origin = Origin::kStandIn, .position_shift = run.position_shift, .parameterless_sql = text};
  state.upstream.send(encode(frontend::Parse{.sql = text}), request);
  state.upstream.send(encode(frontend::Close{frontend::Target::kStatement}), request);
}

}  // namespace

AsyncStep UnfilteredWriteCheck::before_execute(SessionState& state, StatementRun& run) const {
  const sql::UnfilteredWrite& write = *run.get_statement_info().unfiltered_write;
  const Rows limit = *run.plan.write_limits.changed;

  const std::array<std::optional<std::string>, 2> values = {write.table,
                                                            write.is_delete ? "DELETE" : "UPDATE"};
  const std::string arguments = frontend::text_arguments(values);
  const InternalStatement target_query{.sql = get_target_sql(), .arguments = arguments};
  const std::optional<InternalRows> targets = co_await run_internal_query(state, target_query);
  if (!targets) co_return StepResult::kFailed;
  if (targets->empty() || targets->front().size() != 2) co_return StepResult::kOk;
  const InternalRow& target = targets->front();

  const Rows max_count = get_max_count(limit);
  const std::string count_sql =
      make_count_sql((write.excludes_children ? "ONLY " : "") + target[0], max_count);
  const InternalStatement count_query{count_sql};
  const std::optional<InternalRows> counts = co_await run_internal_query(state, count_query);
  if (!counts) co_return StepResult::kFailed;
  const Rows row_count{parse_number<std::uint64_t>(get_single_value(*counts)).value_or(0)};
  if (row_count <= limit) co_return StepResult::kOk;

  TableEffect table{.is_lower_bound = row_count == max_count};
  (write.is_delete ? table.deleted : table.updated) = row_count;
  WriteEffect effect;
  effect.tables[decode_utf8_value(target[1])] = table;
  if (run.carrier == Carrier::kQuery) send_analysis(state, run);
  co_return co_await fail(state, make_unfiltered_write_violation(std::move(effect), limit));
}

}  // namespace pgtether::session
