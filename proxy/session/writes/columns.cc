#include "proxy/session/writes/columns.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "proxy/session/internal_query.h"
#include "proxy/session/writes/write_state.h"
#include "rules/sql/targets.h"

namespace pgtether::session {
namespace {

// 0 if the table has no such column, and no result if the query failed.
Async<std::optional<std::int32_t>> query_attnum(SessionState& state, std::uint32_t table_oid,
                                                const std::string& column) {
  static const std::string kSql =
      qualify_sql("SELECT attnum FROM @pg_attribute WHERE attrelid = $1 AND attname = $2");

  const std::array<std::optional<std::string>, 2> values = {std::to_string(table_oid), column};
  const std::string arguments = protocol::frontend::text_arguments(values);
  const InternalStatement query{.sql = kSql, .arguments = arguments};
  const std::optional<InternalRows> rows = co_await run_internal_query(state, query);
  if (!rows) co_return std::nullopt;
  co_return parse_number<std::int32_t>(get_single_value(*rows)).value_or(0);
}

// The updated rows of `table` that count against the hourly budget, if its newest column is the
// principal's own.
Rows get_exemptible_rows(const WriteAccount& account, const MeasuredTable& table,
                         const WriteCharge& charge) {
  const auto entry = charge.charged.tables.find(table.name);
  const bool is_exemptible =
      entry != charge.charged.tables.end() && entry->second.updated.value > 0 &&
      account.is_own({table.oid, table.last_column}) && !account.is_own({table.oid});
  return is_exemptible ? entry->second.updated : Rows();
}

}  // namespace

AsyncStep add_overwritten_columns(SessionState& state, const sql::Statement& statement_info,
                                  StatementEffect& effect) {
  const WriteAccount& account = state.writes->account;
  for (const MeasuredTable& table : state.writes->probe.get_tables()) {
    if (table.kind != MeasuredTable::Kind::kPermanent ||
        table.change != MeasuredTable::Change::kReplaced || account.is_own({table.oid})) {
      continue;
    }
    for (const std::string& column : statement_info.overwritten_columns) {
      const std::optional<std::int32_t> attnum = co_await query_attnum(state, table.oid, column);
      if (!attnum) co_return StepResult::kFailed;
      if (*attnum == 0 || account.is_own({table.oid, *attnum})) continue;
      if (std::ranges::count(table.added_columns, *attnum) == 0)
        effect.drops.push_back({table.oid, table.name, *attnum});
    }
  }
  co_return StepResult::kOk;
}

bool may_have_updated_own_columns(const SessionState& state, const WriteCharge& charge) {
  return charge.hourly.value > 0 &&
         std::ranges::any_of(state.writes->probe.get_tables(), [&](const MeasuredTable& table) {
           return get_exemptible_rows(state.writes->account, table, charge).value > 0;
         });
}

AsyncStep exempt_own_columns(SessionState& state, std::string_view text, WriteCharge& charge) {
  const WriteAccount& account = state.writes->account;
  const std::vector<std::string> columns =
      sql::read_assigned_columns(text, state.setup.parameters.dialect());
  for (const MeasuredTable& table : state.writes->probe.get_tables()) {
    const Rows rows = get_exemptible_rows(account, table, charge);
    bool is_exempt = rows.value > 0 && !columns.empty();
    for (std::size_t index = 0; is_exempt && index < columns.size(); ++index) {
      const std::optional<std::int32_t> attnum =
          co_await query_attnum(state, table.oid, columns[index]);
      if (!attnum) co_return StepResult::kFailed;
      is_exempt = account.is_own({table.oid, *attnum});
    }
    if (is_exempt) charge.hourly.value -= std::min(rows, charge.hourly).value;
  }
  co_return StepResult::kOk;
}

}  // namespace pgtether::session
