#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "rules/units.h"

namespace pgtether::net {

// The server writes a result in pieces of 8 kB, and waking for each costs more than relaying it. So
// while a result is clearly in mid-flow, the next read waits for several pieces to gather.
class Gathering {
 public:
  using Pause = std::chrono::microseconds;

  // How long to wait after a read of `size` bytes. A small result never waits.
  Pause after_read(std::size_t size, std::uint32_t results_owed, bool worker_is_busy) {
    // The server also writes once for each statement of a pipeline, and none takes less than this.
    constexpr Pause kQuickestStatement{2};
    if (const Pause busy = kQuickestStatement * results_owed; busy >= kShortestPause) {
      return size > kPlenty ? Pause() : std::min(busy, kLongestPause);
    }
    const bool mid_result = results_owed > 0;
    if (!mid_result || size < kPiece) {
      if (!mid_result) *this = {};
      return {};
    }
    streamed_ += size;
    // To a client that has the worker to itself, the wait would be a large part of a short result.
    if (!worker_is_busy && streamed_ <= 2 * kPlenty) return {};
    // A pause that lets the socket fill up would hold the server back.
    if (size > kPlenty) {
      pause_ /= 2;
    } else if (size < kPlenty / 2 && (streamed_ > 2 * kPlenty || pause_ < kFirstPause)) {
      pause_ = std::clamp(pause_ * 2, kShortestPause, kLongestPause);
    }
    return pause_ < kShortestPause ? Pause() : pause_;
  }

 private:
  static constexpr std::size_t kPiece = kilobytes(8).value;
  static constexpr std::size_t kPlenty = kilobytes(192).value;
  static constexpr Pause kShortestPause{50};
  static constexpr Pause kFirstPause{200};
  static constexpr Pause kLongestPause{800};

  std::size_t streamed_ = 0;
  Pause pause_ = kFirstPause;
};

}  // namespace pgtether::net
