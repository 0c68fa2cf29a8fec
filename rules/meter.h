#pragma once

#include <cstdint>
#include <limits>

#include "rules/account.h"
#include "rules/policy.h"
#include "rules/units.h"
#include "rules/violation.h"

namespace pgtether {

// What a statement, cursor or portal has delivered.
struct Tally {
  Rows rows;
  Bytes bytes;
};

// Holds one result to its row and byte budgets, judging each message by its size alone.
class Meter {
 public:
  Meter() = default;
  Meter(const Policy& policy, bool reads_only_catalogs, Tally so_far);

  // Counts a message that holds `rows` rows (one or none), unless it would cross a limit.
  bool admit(Rows rows, Bytes size) {
    const Tally next{tally_.rows + rows, tally_.bytes + size};
    if (next.rows > ceiling_.rows || next.bytes > ceiling_.bytes) return false;
    tally_ = next;
    return true;
  }

  // Why admit() turned down that message.
  Violation explain(Rows rows, Bytes size, Account& account) const;

  // Lets no more through than the quotas have left.
  void cap(const Allowance& allowance);

  // Goes on counting without limits, for observe mode.
  void lift();

  [[nodiscard]] Tally tally() const { return tally_; }

 private:
  static constexpr std::uint64_t kMost = std::numeric_limits<std::uint64_t>::max();
  static constexpr Tally kUnlimited{{kMost}, {kMost}};

  Tally tally_;
  Tally budget_ = kUnlimited;
  Tally ceiling_ = kUnlimited;  // the lower of the budget and the quotas
  bool catalog_ = false;
  bool lifted_ = false;
};

}  // namespace pgtether
