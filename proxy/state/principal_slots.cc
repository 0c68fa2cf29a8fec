#include "proxy/state/principal_slots.h"

#include <algorithm>
#include <utility>

#include "proxy/state/pace.h"

namespace pgtether {

Slots::Outcome PrincipalSlots::request(Slots::Ticket& ticket, Limit<std::uint64_t> limit,
                                       bool may_hold_locks, Instant now) {
  limit_ = limit;
  apply_capacity(now);
  const Slots::Outcome outcome = slots_.request(ticket, may_hold_locks, now);
  peak_demand_ = std::max(peak_demand_, slots_.demand());
  return outcome;
}

bool PrincipalSlots::wants_more() const {
  return needs_lease() && slots_.waiting() > 0 && slots_.running() < *limit_;
}

void PrincipalSlots::age() { earlier_peak_demand_ = std::exchange(peak_demand_, slots_.demand()); }

LeaseUpdate PrincipalSlots::renewal(Instant now) {
  granted_ = now < trusted_until_ ? std::min(granted_, wanted()) : 0;
  apply_capacity(now);
  if (!needs_lease()) return {};
  return {.limit = *limit_, .holding = std::max(granted_, slots_.running()), .wanted = wanted()};
}

void PrincipalSlots::renewed(const LeaseUpdate& answer, Instant asked_at, Instant now) {
  granted_ = answer.granted;
  on_record_ = std::max(answer.holding, answer.granted);
  wish_on_record_ = answer.wanted > 0;
  trusted_until_ = asked_at + pace::kTrust;
  apply_capacity(now);
}

std::uint64_t PrincipalSlots::wanted() const {
  return needs_lease() ? std::min(std::max(peak_demand_, earlier_peak_demand_), *limit_) : 0;
}

void PrincipalSlots::apply_capacity(Instant now) {
  if (needs_lease()) {
    slots_.set_capacity(now < trusted_until_ ? std::min(granted_, *limit_) : 0);
  } else {
    slots_.set_capacity(limit_.value_or(Slots::kUnlimited));
  }
}

}  // namespace pgtether
