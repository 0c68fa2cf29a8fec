#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "rules/units.h"
#include "rules/violation.h"

namespace pgtether {

// What running statements have used since the last charge.
struct Usage {
  Rows rows;
  Bytes bytes;
  std::chrono::microseconds time{};
};

// What the tightest quota still allows.
struct Allowance {
  Limit<Rows> rows;
  Limit<Bytes> bytes;
  Limit<std::chrono::microseconds> time;
};

enum class Resource : std::uint8_t { kStatements, kRows, kBytes, kTime };

// A session's request to send work upstream.
struct Claim {
  // False for Parse and Bind, which need a slot but are not yet a statement.
  bool is_statement = true;
  // Its transaction has run a statement, so those who hold the slots may be waiting for it.
  bool may_hold_locks = false;
};

struct Admission {
  enum class Verdict : std::uint8_t { kGranted, kQueued, kRefused };

  Verdict verdict = Verdict::kGranted;
  Allowance allowance;
  std::optional<Violation> refusal;
};

// One session's share in the limits that hold across connections: max_concurrent and quotas.
// A session calls it from one thread, and no call waits for I/O.
class Account {
 public:
  virtual ~Account() = default;

  // Takes a slot, unless it holds one, and counts a statement. After kQueued the session asks again
  // with the same claim whenever it is woken and on each tick, until it gets another verdict or
  // calls release(). In observe mode the verdict is always kGranted, and `refusal` tells what
  // would have happened.
  virtual Admission admit(Claim claim, Instant now) = 0;

  // Gives back the slot, or the place in the queue.
  virtual void release() = 0;

  // Called only under a policy with quotas, as work goes on and when it ends.
  virtual Allowance charge(const Usage& usage) = 0;

  // The error for a statement that ran out of its allowance of `resource`.
  virtual Violation exhausted(Resource resource) = 0;
};

}  // namespace pgtether
