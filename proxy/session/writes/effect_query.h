#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proxy/session/request.h"
#include "rules/writes/measurement.h"

// The SQL that measures a statement's effect, and the meaning of its rows.
namespace pgtether::session {

// One row for each table that the transaction has locked for writing, so its cost does not depend
// on how many tables the database has.
//
// It is bound before the statement and executed after it. The portal's snapshot then shows pg_class
// and pg_attribute as they were before, while the functions report the state after. The difference
// is what the statement created, truncated and dropped, by whatever route.
//
// With `only_if_written`, it skips the lock table unless the transaction has an id. With
// `flushes_counters`, the server resets its counters when the transaction is over.
const std::string& get_effect_sql(bool only_if_written, bool flushes_counters);

struct Measurement {
  std::vector<MeasuredTable> tables;
  // False if the query skipped the lock table.
  bool has_rows = false;
  bool tracks_counts = true;
  bool may_have_deferred_triggers = false;
  // One that this transaction declared.
  bool has_holdable_cursor = false;
};

Measurement parse_measurement(const InternalRows& rows);

// The counters of the tables whose OIDs are in the array $1, and of all tables that have any.
const std::string& get_listed_counters_sql();
const std::string& get_all_counters_sql();
void update_counters(const InternalRows& rows, CounterMap& counters);

// PostgreSQL 15 and later.
inline constexpr std::string_view kFlushCountersSql =
    "SELECT pg_catalog.pg_stat_force_next_flush()";

}  // namespace pgtether::session
