#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "rules/units.h"
#include "rules/violation.h"

namespace pgtether {

// One principal's running statements, and the queue of those that wait to run. A freed slot passes
// straight to the head of the queue, so a newcomer can never take it first.
class Slots {
 public:
  static constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();
  static constexpr std::size_t kLongestQueue = 1024;
  // After this long without movement, the holders may all be waiting for a queued session's locks.
  static constexpr Duration kStandstill = std::chrono::seconds(1);

  // A session's slot, or its place in the queue. It must be released before it is destroyed.
  class Ticket {
   public:
    // `wake` is called when the ticket gets a slot other than by its own request().
    explicit Ticket(std::function<void()> wake) : wake_(std::move(wake)) {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

    void wake() const { wake_(); }

   private:
    friend Slots;
    enum class State : std::uint8_t { kIdle, kWaiting, kHolding };

    std::function<void()> wake_;
    State state_ = State::kIdle;
    bool may_hold_locks_ = false;
    Instant queued_at_;
  };

  enum class Outcome : std::uint8_t { kHolding, kWaiting, kQueueFull };

  // Takes a slot or joins the queue. A waiting ticket asks again from time to time.
  Outcome request(Ticket& ticket, bool may_hold_locks, Instant now);

  void release(Ticket& ticket);

  // Lowering it stops no statement that is running.
  void set_capacity(std::uint64_t capacity);

  [[nodiscard]] std::uint64_t running() const { return running_; }
  [[nodiscard]] std::uint64_t waiting() const { return queue_.size(); }
  [[nodiscard]] std::uint64_t demand() const { return running() + waiting(); }

 private:
  bool enqueue(Ticket& ticket, bool may_hold_locks, Instant now);
  [[nodiscard]] bool may_break_standstill(const Ticket& ticket, Instant now) const;
  void grant(Ticket& ticket);
  Ticket& grant_to_head();
  void fill();

  std::uint64_t capacity_ = 0;
  std::uint64_t running_ = 0;
  // Those that may hold locks, then the others, each in order of arrival.
  std::vector<Ticket*> queue_;
  // Slots also move in calls that are not told the time; the next request() dates the movement.
  bool moved_ = false;
  Instant last_movement_;
};

Violation connection_limit(std::uint64_t limit, std::uint64_t observed);
// `observed` counts the statements that run or wait, this one included.
Violation concurrency_limit(std::uint64_t limit, std::uint64_t observed);
Violation queue_timed_out(std::uint64_t limit, std::uint64_t observed, Duration queue_timeout);
Violation queue_full(std::uint64_t limit, std::uint64_t observed);

}  // namespace pgtether
