#include "proxy/mcp/keyset.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "config/operations.h"

namespace pgtether::mcp {
namespace {

std::string quoted_column(const OrderKey& key) {
  return '"' + absl::StrReplaceAll(key.column, {{"\"", "\"\""}}) + '"';
}

// The rows at or beyond `mark` by the keys from `index` on. Nulls sort as the greatest values.
// `parameters` gains the values that the condition refers to.
std::string at_or_beyond(std::span<const OrderKey> keys, const Watermark& mark, std::size_t index,
                         Json& parameters) {
  if (index == keys.size()) return "true";
  const std::string column = quoted_column(keys[index]);
  const bool descending = keys[index].descending;
  if (!mark[index]) {
    const std::string ties = at_or_beyond(keys, mark, index + 1, parameters);
    return descending ? fmt::format("({} IS NOT NULL OR {})", column, ties)
                      : fmt::format("({} IS NULL AND {})", column, ties);
  }
  parameters.push_back(*mark[index]);
  const std::size_t number = parameters.size();
  // The first comparison is the one that an index can serve.
  return fmt::format("({0} {1}= ${2} AND ({0} {1} ${2} OR {3}){4})", column, descending ? '<' : '>',
                     number, at_or_beyond(keys, mark, index + 1, parameters),
                     descending ? "" : fmt::format(" OR {} IS NULL", column));
}

class LegSink : public RowSink {
 public:
  LegSink(const Keyset& keyset, Spool& spool, std::vector<Watermark>& watermarks)
      : keyset_(keyset), spool_(spool), watermarks_(watermarks) {}

  bool take(std::span<const Column> columns, const Row& row) override {
    Watermark mark;
    for (const OrderKey& key : keyset_.definition->order_by) {
      const auto column = std::ranges::find(columns, key.column, &Column::name);
      // ORDER BY also takes the name of the whole row, and cuts a long name short.
      if (column == columns.end()) {
        return refuse(fmt::format("its order_by names {}, which is not a column of its result",
                                  quoted_column(key)));
      }
      mark.emplace_back(row.at(static_cast<std::size_t>(column - columns.begin())));
    }
    if (mark == (watermarks_.empty() ? keyset_.last : watermarks_.back())) {
      if (watermarks_.empty() && !std::exchange(met_last_row, true)) return true;
      return refuse("two of its rows have the same order_by keys");
    }
    if (!spool_.take(columns, row)) return false;
    watermarks_.resize(spool_.pages().size());
    watermarks_.back() = std::move(mark);
    return true;
  }

  // The row that ended the leg before, which is not given again.
  bool met_last_row = false;
  std::optional<Error> error;

 private:
  bool refuse(std::string_view cause) {
    error = Error::of(Fault::kOrderNotUnique, fmt::format("the pages of {} could skip rows: {}",
                                                          keyset_.definition->name, cause));
    return false;
  }

  const Keyset& keyset_;
  Spool& spool_;
  std::vector<Watermark>& watermarks_;
};

}  // namespace

Statement Keyset::statement() const {
  Statement whole{.prefix = "SELECT * FROM (", .parameters = parameters};
  std::vector<std::string> order;
  for (const OrderKey& key : definition->order_by) {
    order.push_back(quoted_column(key) + (key.descending ? " DESC" : ""));
  }
  const std::string start =
      last.empty() ? "true" : at_or_beyond(definition->order_by, last, 0, whole.parameters);
  whole.sql = fmt::format("{}) AS result WHERE {} ORDER BY {}", definition->sql, start,
                          fmt::join(order, ", "));
  return whole;
}

Json Keyset::describe(const Watermark& watermark) const {
  Json keys = Json::object();
  for (std::size_t index = 0; index < watermark.size(); ++index) {
    keys[definition->order_by[index].column] =
        watermark[index] ? Json(brief(*watermark[index])) : Json();
  }
  return keys;
}

Task read_leg(Connections& connections, const net::Grant& grant, const Keyset& keyset, Spool& spool,
              std::vector<Watermark>& watermarks, Outcome& outcome) {
  LegSink sink(keyset, spool, watermarks);
  const Statement statement = keyset.statement();
  co_await read(connections, grant, statement, sink, outcome);
  if (sink.met_last_row) --outcome.rows;
  if (sink.error) outcome.error = std::move(sink.error);
}

}  // namespace pgtether::mcp
