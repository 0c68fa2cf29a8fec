#include "proxy/mcp/writes/changes.h"

#include <utility>

namespace pgtether::mcp::writes {
namespace {

Json make_statement_entry(std::string_view tag, const WriteEffect& effect) {
  const TableEffect total = effect.get_total();
  Json entry = Json::object();
  entry["command"] = tag.substr(0, tag.find_last_not_of("0123456789 ") + 1);
  entry["rows_changed"] = total.is_lower_bound ? Json() : Json(total.get_rows_changed().value);
  if (total.dropped.value > 0) entry["rows_dropped"] = total.dropped.value;
  return entry;
}

void locate_error(Error& error, const Step& step, std::size_t number) {
  error.details["statement"] = number;
  if (error.details.contains("position")) {
    error.details["position"] = error.details["position"].get<std::size_t>() + step.position;
  }
}

}  // namespace

bool ReturnedRows::take(std::span<const Column> columns, const Row& row) {
  ++total;
  if (truncation) return true;
  if (kept == size_.rows) {
    truncation = {"page_rows", size_.rows};
    return true;
  }
  const std::size_t end = text.size();
  if (kept > 0) text += ',';
  append_row(text, columns, row);
  if (text.size() < size_.bytes.value) {
    ++kept;
  } else {
    text = text.substr(0, end);
    truncation = {"page_bytes", size_.bytes.value};
  }
  return true;
}

Task apply_steps(Connection& connection, std::span<const Step> steps,
                 const session::ScriptDialect& dialect, Changes& changes, Outcome& outcome) {
  std::vector<Column> returned_columns;
  connection.client().keep_slot_in_block();
  for (const Step& step : steps) {
    const std::size_t number = changes.statements.size() + 1;
    ReturnedRows rows(changes.page);
    outcome.columns.clear();
    if (std::optional<Violation> refusal = dialect.check_statement(step.sql)) {
      outcome.error = Error::from_adapter_trip(*std::move(refusal));
    } else {
      const Statement statement = step.make_statement();
      co_await execute(connection, statement, rows, outcome);
    }
    if (outcome.error) co_return locate_error(*outcome.error, step, number);

    const WriteEffect effect = connection.client().take_recent_effect();
    changes.effect.add(effect);
    changes.statements.push_back(make_statement_entry(outcome.tag, effect));
    if (outcome.columns.empty()) continue;
    rows.statement = number;
    changes.returned = std::move(rows);
    returned_columns = std::move(outcome.columns);
  }
  outcome.columns = std::move(returned_columns);
}

}  // namespace pgtether::mcp::writes
