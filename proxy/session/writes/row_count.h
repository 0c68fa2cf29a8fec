#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/session/request.h"
#include "proxy/session/task.h"
#include "rules/writes/measurement.h"

// Counts the rows that are at stake. No estimate is used, except as an upper bound.
namespace pgtether::session {

// Runs one query. There is no result if it failed.
using QueryRunner = std::function<Async<std::optional<InternalRows>>(std::string sql)>;

// Where a count stops: far enough to decide on `limit`, and to give the true figure in most errors.
Rows get_max_count(const Limit<Rows>& limit);
// `source` is what follows FROM.
std::string make_count_sql(std::string_view source, Rows max_count);

// A table, or a column's non-null values.
struct CountTarget {
  Drop drop;
  // In the client's encoding.
  std::string table_sql;
  std::string column_sql;
  // From the size of the table's file.
  Rows max_rows;
  bool is_readable = false;
  bool is_lockable = false;
  // Why a count would miss rows, if it would.
  std::string_view uncounted_reason;

  // Set by count_targets().
  Rows row_count;
  bool is_exact = false;
};

// In ascending order of size. A drop whose table or column does not exist is left out.
Async<std::optional<std::vector<CountTarget>>> describe_targets(QueryRunner run_query,
                                                                std::span<const Drop> drops);

// Counts the smallest first, up to `max_count` rows in all. False if a query failed.
Async<bool> count_targets(QueryRunner run_query, std::span<CountTarget> targets, Rows max_count);
// The same, with the `max_count` that decides on `limit`.
Async<bool> count_dropped_rows(QueryRunner run_query, std::span<CountTarget> targets,
                               Limit<Rows> limit);

void add_counted_drop(WriteCharge& charge, const CountTarget& target);

// The rows of all tables and the large objects in the database that `run_query` reaches.
Async<std::optional<WriteCharge>> count_database_rows(QueryRunner run_query, Rows limit);

}  // namespace pgtether::session
