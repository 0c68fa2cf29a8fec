#pragma once

#include <cstdint>
#include <string_view>

#include "protocol/wire.h"
#include "proxy/session/session_state.h"
#include "rules/meter.h"

namespace pgtether::session {

// Puts each result on a meter, knows which messages are rows, and trips when one would not fit.
class ResultCounter {
 public:
  explicit ResultCounter(SessionState& state) : state_(state) {
    state_.tracker.count_from(delivered_);
  }

  // Turns to the awaited request. What a commit sends counts with the statement before it.
  void follow_awaited();
  void begin_copy_out(bool binary);
  // Hands the count back to the cursor or portal.
  void end_result();

  // Counts a message of the awaited request. If it would cross a budget, trips and returns false.
  bool count(protocol::Header header);
  // The same without a trip.
  bool fits(Rows rows, Bytes size) {
    if (!meter_.admit(rows, size)) return false;
    delivered_.rows += rows;
    delivered_.bytes += size;
    return true;
  }
  // Whether every further message like the last one is exactly one row.
  [[nodiscard]] bool rows_are_plain() const { return copy_ == Copy::kPlain; }

  // Makes the pending trip fail the awaited request, unless that is final.
  void bite();

  void cap(const Allowance& allowance) { meter_.cap(allowance); }
  // All that the session has delivered.
  [[nodiscard]] Tally delivered() const { return delivered_; }

 private:
  enum class Copy : std::uint8_t { kPlain, kBeforeHeader, kBinaryStart, kBinary };

  Rows rows_in(protocol::Header header);

  SessionState& state_;
  Meter meter_;
  std::uint64_t request_ = 0;
  Copy copy_ = Copy::kPlain;
  Tally delivered_;
};

}  // namespace pgtether::session
