#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/violation.h"
#include "rules/writes/effect.h"
#include "rules/writes/history.h"
#include "rules/writes/limits.h"

// Compares effects with the write budgets, and words the violations.
namespace pgtether {

// An effect, with the part of it that the budgets count.
struct WriteCharge {
  void add(const WriteCharge& other);

  WriteEffect effect;
  // Without the updates, deletes and drops in temporary tables, and without the drops of what the
  // principal created.
  WriteEffect charged;
  // The updates and deletes in `charged`, without those in tables that the principal created.
  Rows hourly;
  // The most rows that can have been dropped, which exceeds the count in `charged` where that is a
  // lower bound. Without a value there is no bound.
  Limit<Rows> max_dropped = Rows{0};
  // Why dropped rows could not be counted. It completes "cannot be counted because".
  std::string_view uncounted_reason;
  std::vector<ObjectId> created;
};

// The first budget of a single statement that `charge` exceeds. `policy` selects only the wording.
std::optional<Violation> check_write_limits(const WriteCharge& charge, const WriteLimits& limits,
                                            const Policy& policy);

Violation make_hourly_violation(const WriteCharge& charge, const WriteHistory::Excess& excess,
                                Rows limit, const Policy& policy);

// For an UPDATE or DELETE without WHERE, before it runs. `effect` has the rows of its table.
Violation make_unfiltered_write_violation(WriteEffect effect, Rows limit);

// For a DROP DATABASE, before it runs. `charge` has the rows of the database's tables.
Violation make_drop_database_violation(std::string_view database, const WriteCharge& charge,
                                       Rows limit);

// For a statement whose effect cannot be measured. `cause` ends with the way to make it measurable.
Violation make_unmeasurable_violation(std::string_view cause);

}  // namespace pgtether
