#pragma once

#include <optional>
#include <vector>

#include "rules/account.h"
#include "rules/policy.h"
#include "rules/quota_counter.h"
#include "rules/violation.h"

namespace pgtether {

// The quotas of one policy, each with the counter that it is judged by.
class QuotaSet {
 public:
  // Quotas may share a counter, which must outlive this object.
  void add(const Quota& quota, QuotaCounter& counter);

  // Moves every counter to the window that holds `now`. The other calls judge that window.
  void advance(WallTime now);

  void count_statement();
  void charge(const Usage& usage);

  [[nodiscard]] bool empty() const { return counters_.empty(); }
  [[nodiscard]] Allowance allowance() const;

  // A statement needs some of every resource left. Other work needs only time, so that the
  // statement which took the last of a quota can still be fetched to its end.
  [[nodiscard]] std::optional<Violation> refusal(Claim claim) const;

  // The error for a statement that wanted more of `resource` than allowance() gave.
  [[nodiscard]] Violation exhausted(Resource resource) const;

 private:
  // One limit of one quota, in the counter's own unit.
  struct Cap {
    Resource resource;
    std::uint64_t limit;
    Quota::Scope scope;
    const QuotaCounter* counter;

    [[nodiscard]] std::uint64_t used() const;
    [[nodiscard]] std::uint64_t left() const;
    [[nodiscard]] bool tighter_than(const Cap* other) const;
  };

  [[nodiscard]] const Cap* tightest(Resource resource) const;
  [[nodiscard]] Violation exceeded(const Cap& cap, std::uint64_t observed) const;

  std::vector<Cap> caps_;
  std::vector<QuotaCounter*> counters_;
  WallTime now_;
};

}  // namespace pgtether
