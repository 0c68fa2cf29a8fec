#pragma once

#include <cstdint>

#include "proxy/state/store.h"
#include "rules/slots.h"

namespace pgtether {

// A principal's slots in this process. On its own the process has all of max_concurrent; as one of
// several replicas it has as many as it has leased from the store.
class PrincipalSlots {
 public:
  explicit PrincipalSlots(bool among_replicas) : among_replicas_(among_replicas) {}

  // The latest claim's `limit` holds for all.
  Slots::Outcome request(Slots::Ticket& ticket, Limit<std::uint64_t> limit, bool may_hold_locks,
                         Instant now);
  void release(Slots::Ticket& ticket) { slots_.release(ticket); }

  [[nodiscard]] std::uint64_t demand() const { return slots_.demand(); }

  // Whether a larger lease would let a waiting claim run.
  [[nodiscard]] bool wants_more() const;

  // Whether the store has taken back slots that it has not yet been told are free.
  [[nodiscard]] bool owes_slots() const { return on_record_ > granted_; }

  // Whether the store needs to hear of this principal. A wish that is left on record would be dealt
  // slots that nobody takes.
  [[nodiscard]] bool leasing() const { return wanted() > 0 || on_record_ > 0 || wish_on_record_; }

  // Forgets old demand. What has not been needed since the last call but one is given back.
  void age();

  // Stops using the slots that are no longer wanted, and says what to ask of the store.
  LeaseUpdate renewal(Instant now);
  void renewed(const LeaseUpdate& answer, Instant asked_at, Instant now);

 private:
  [[nodiscard]] bool needs_lease() const { return among_replicas_ && limit_; }
  [[nodiscard]] std::uint64_t wanted() const;
  void apply_capacity(Instant now);

  Slots slots_;
  bool among_replicas_;
  Limit<std::uint64_t> limit_;

  std::uint64_t peak_demand_ = 0;
  std::uint64_t earlier_peak_demand_ = 0;
  std::uint64_t granted_ = 0;
  std::uint64_t on_record_ = 0;
  bool wish_on_record_ = false;
  Instant trusted_until_;
};

}  // namespace pgtether
