#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "rules/units.h"

namespace pgtether {

struct TableEffect {
  void add(const TableEffect& other);
  // As the audit record, the metrics and run_write count them: all but the dropped rows.
  [[nodiscard]] Rows get_rows_changed() const { return inserted + updated + deleted; }
  friend bool operator==(const TableEffect&, const TableEffect&) = default;

  Rows inserted;
  Rows updated;
  Rows deleted;
  // Removed by DDL. Each non-null value of a dropped column counts as one.
  Rows dropped;
  // Not all rows could be counted, so the true effect may be larger.
  bool is_lower_bound = false;
  bool is_deleted_by_cascade = false;
};

// "inserted", "updated", "deleted" and "dropped", each with its count.
std::array<std::pair<const char*, Rows>, 4> list_counts(const TableEffect& table);

// What one statement, or one transaction, did to each table.
struct WriteEffect {
  // The key for rows that only a command tag reports.
  static constexpr std::string_view kUnknownTable = "(unknown)";

  void add(const WriteEffect& other);
  [[nodiscard]] TableEffect get_total() const;

  // By qualified name, in UTF-8. Only tables with some effect are listed.
  std::map<std::string, TableEffect, std::less<>> tables;
};

// A JSON object in ASCII, such as {"public.orders":{"deleted":5}}, with the largest effects first.
// Tables past the first 100 are summed under "(others)".
std::string to_json(const WriteEffect& effect);

// For a message: "orders 50000 by cascade, customers 1". `get_rows` selects what is counted.
std::string describe_tables(const WriteEffect& effect, Rows (*get_rows)(const TableEffect&));

}  // namespace pgtether
