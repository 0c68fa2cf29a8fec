#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/sql/statement.h"
#include "rules/writes/budgets.h"

// Derives a statement's effect from what the server reports just after it.
namespace pgtether {

// A backend's pg_stat_xact_* counters for one table. They include rows that were rolled back, and
// those of earlier transactions until the backend next flushes its statistics.
struct TupleCounters {
  friend bool operator==(const TupleCounters&, const TupleCounters&) = default;

  std::uint64_t inserted = 0;
  std::uint64_t updated = 0;
  std::uint64_t deleted = 0;
};

// By the table's OID. A table that is absent has all counters at zero.
using CounterMap = absl::flat_hash_map<std::uint32_t, TupleCounters>;

inline constexpr std::uint32_t kLargeObjectPagesOid = 2613;
inline constexpr std::uint32_t kLargeObjectMetadataOid = 2995;

// A table that the transaction has locked for writing.
struct MeasuredTable {
  enum class Kind : std::uint8_t { kPermanent, kTemporary, kMaterializedView, kForeign };
  // What this statement did to it. kReplaced is a new file, from a TRUNCATE or a rewrite.
  enum class Change : std::uint8_t { kNone, kCreated, kReplaced, kDropped };

  std::uint32_t oid = 0;
  std::string name;
  Kind kind = Kind::kPermanent;
  Change change = Change::kNone;
  TupleCounters counters;
  // The highest attnum before the statement.
  std::int32_t last_column = 0;
  // By attnum. Generated columns are left out of the dropped ones.
  std::vector<std::int32_t> added_columns;
  std::vector<std::int32_t> dropped_columns;
};

// Rows that a statement removed by DDL. They can be counted only once it is undone.
struct Drop {
  friend bool operator==(const Drop&, const Drop&) = default;

  std::uint32_t oid = 0;
  std::string name;
  // The attnum of a dropped column, or 0 for all rows of the table.
  std::int32_t column = 0;
};

// A table with a new file. It was rewritten if it has more than `inserted_rows` rows, and otherwise
// none of its old rows is left.
struct ReplacedTable {
  Drop drop;
  Rows inserted_rows;
  // Takes the place of `inserted_rows` if the statement had no subtransaction of its own. TRUNCATE
  // has then reset counters that the baseline includes.
  Rows insert_counter;
};

struct StatementEffect {
  // Without `drops` and `replaced_tables`.
  WriteCharge charge;
  std::vector<Drop> drops;
  std::vector<ReplacedTable> replaced_tables;
};

// Whether the principal created the object.
using OwnershipTest = std::function<bool(ObjectId)>;

// `baseline` has the counters from before the statement, and is updated to those after it. `tag` is
// the effect that the command tag reports. It is the minimum, since foreign tables have no
// counters.
StatementEffect derive_effect(const std::vector<MeasuredTable>& tables, const TableEffect& tag,
                              const sql::Statement& statement, const OwnershipTest& is_own,
                              CounterMap& baseline);

// The effect that a tag such as "DELETE 3" reports.
TableEffect read_command_tag(std::string_view command, Rows row_count);

// Charges dropped rows that could not be counted, for `reason`.
void add_uncounted_drop(WriteCharge& charge, const Drop& drop, std::string_view reason);

}  // namespace pgtether
