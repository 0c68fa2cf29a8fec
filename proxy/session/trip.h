#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "rules/units.h"
#include "rules/violation.h"

namespace pgtether::session {

// A budget that has tripped, from then until the server has fallen quiet, and the cancels sent for
// it. A client's cancel is a trip too.
class Trip {
 public:
  enum class Stage : std::uint8_t {
    kNone,
    // Nothing has been kept from the client. If the work ends by itself now, there is no error.
    kRaised,
    // Part of a result has been dropped, so the statement must fail.
    kBiting,
    // That statement has ended. The client must not hear of those that were sent behind it.
    kPast,
  };

  void raise(Violation violation, Instant now) {
    violation_ = std::make_unique<Violation>(std::move(violation));
    stage_ = Stage::kRaised;
    since_ = now;
    next_cancel_ = now;
  }
  void advance_to(Stage stage) { stage_ = std::max(stage_, stage); }

  // Ends the trip, and gives its violation if the statement must fail.
  std::optional<Violation> take() {
    const bool bit = std::exchange(stage_, Stage::kNone) >= Stage::kBiting;
    return bit ? std::optional(std::move(*violation_)) : std::nullopt;
  }

  [[nodiscard]] Stage stage() const { return stage_; }
  [[nodiscard]] bool pending() const { return stage_ != Stage::kNone; }
  // Only while it is pending.
  [[nodiscard]] const Violation& violation() const { return *violation_; }
  [[nodiscard]] Instant since() const { return since_; }

  // The server ignores a cancel that arrives between two messages, so it is sent again.
  bool begin_cancel(Instant now) {
    constexpr std::chrono::milliseconds kRepeatAfter{250};
    if (!pending() || cancel_in_flight_ || now < next_cancel_) return false;
    next_cancel_ = now + kRepeatAfter;
    cancel_in_flight_ = true;
    return true;
  }
  void end_cancel() { cancel_in_flight_ = false; }
  // Until the cancel connection has closed, the signal could land on whatever is sent next.
  [[nodiscard]] bool cancel_in_flight() const { return cancel_in_flight_; }

 private:
  std::unique_ptr<Violation> violation_;
  Instant since_;
  Instant next_cancel_;
  Stage stage_ = Stage::kNone;
  bool cancel_in_flight_ = false;
};

}  // namespace pgtether::session
