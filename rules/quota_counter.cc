#include "rules/quota_counter.h"

#include <algorithm>
#include <utility>

namespace pgtether {

QuotaCounter::QuotaCounter(Duration per) : per_(std::max(per, Duration(1))) {}

void QuotaCounter::advance(WallTime now) {
  // A clock that is set back a little must not hand out a fresh quota. One that is set back by
  // more than a window is followed, or a moment's wrong date would stop the windows for good.
  if (now < window_end_ && now >= window_end_ - 2 * per_) return;
  window_end_ = now - now.time_since_epoch() % per_ + per_;
  stored_ = {};
  sealed_ = {};
  unsent_ = {};
}

const Batch& QuotaCounter::seal(std::uint64_t number) {
  if (sealed_.amounts.empty()) sealed_ = {number, std::exchange(unsent_, {})};
  return sealed_;
}

void QuotaCounter::confirm(WallTime window_end, const Amounts& total) {
  if (window_end != window_end_) return;
  stored_ = total;
  sealed_ = {};
}

}  // namespace pgtether
