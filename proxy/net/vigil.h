#pragma once

#include <chrono>
#include <cstdint>

#include "rules/units.h"

namespace pgtether::net {

// Says when the loop should poll for its next event instead of sleeping. An idle core takes about
// as long to wake as the server takes over a small statement, and the server pays for waking it
// with each 8 kB that it sends.
class Vigil {
 public:
  // Beyond this the waking is too small a part of a call to be worth a core.
  static constexpr std::chrono::milliseconds kQuickCall{5};
  static constexpr std::chrono::microseconds kLongestGap{500};
  // A client that pauses, as an agent does, never has so many events without a gap.
  static constexpr std::uint64_t kLeastStreak = 32;

  void note_request(Instant now) {
    note(now);
    awaits_reply_ = true;
  }

  void note_reply(Instant now) {
    was_quick_ = now < last_ + kQuickCall;
    note(now);
    awaits_reply_ = false;
  }

  // For the server, if it was quick the last time, and for a client that calls without a break.
  [[nodiscard]] bool lasts(Instant now) const {
    if (awaits_reply_) return was_quick_ && now < last_ + kQuickCall;
    return streak_ >= kLeastStreak && now < last_ + kLongestGap;
  }

 private:
  void note(Instant now) {
    streak_ = now < last_ + kLongestGap ? streak_ + 1 : 0;
    last_ = now;
  }

  Instant last_;
  std::uint64_t streak_ = 0;
  bool awaits_reply_ = false;
  bool was_quick_ = false;
};

}  // namespace pgtether::net
