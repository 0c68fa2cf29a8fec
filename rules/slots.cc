#include "rules/slots.h"

#include <fmt/format.h>

#include <algorithm>

namespace pgtether {

Slots::Outcome Slots::request(Ticket& ticket, bool may_hold_locks, Instant now) {
  if (ticket.state_ == Ticket::State::kIdle) {
    if (running_ < capacity_) {
      grant(ticket);
    } else if (!enqueue(ticket, may_hold_locks, now)) {
      return Outcome::kQueueFull;
    }
  }
  if (std::exchange(moved_, false)) last_movement_ = now;
  if (ticket.state_ == Ticket::State::kWaiting && may_break_standstill(ticket, now)) {
    grant_to_head();
  }
  return ticket.state_ == Ticket::State::kHolding ? Outcome::kHolding : Outcome::kWaiting;
}

void Slots::release(Ticket& ticket) {
  switch (std::exchange(ticket.state_, Ticket::State::kIdle)) {
    case Ticket::State::kIdle:
      break;
    case Ticket::State::kWaiting:
      std::erase(queue_, &ticket);
      break;
    case Ticket::State::kHolding:
      --running_;
      moved_ = true;
      fill();
      break;
  }
}

void Slots::set_capacity(std::uint64_t capacity) {
  capacity_ = capacity;
  fill();
}

bool Slots::enqueue(Ticket& ticket, bool may_hold_locks, Instant now) {
  const auto others =
      std::ranges::partition_point(queue_, [](const Ticket* t) { return t->may_hold_locks_; });
  const auto place = may_hold_locks ? others : queue_.end();
  // Counting only those ahead keeps a flood of newcomers from shutting out open transactions.
  if (static_cast<std::size_t>(place - queue_.begin()) >= kLongestQueue) return false;
  queue_.insert(place, &ticket);
  ticket.state_ = Ticket::State::kWaiting;
  ticket.may_hold_locks_ = may_hold_locks;
  ticket.queued_at_ = now;
  return true;
}

// The grant is itself a movement, so open transactions gain one slot per standstill at most.
bool Slots::may_break_standstill(const Ticket& ticket, Instant now) const {
  return ticket.may_hold_locks_ && queue_.front() == &ticket &&
         now - std::max(last_movement_, ticket.queued_at_) >= kStandstill;
}

void Slots::grant(Ticket& ticket) {
  ticket.state_ = Ticket::State::kHolding;
  ++running_;
  moved_ = true;
}

Slots::Ticket& Slots::grant_to_head() {
  Ticket& head = *queue_.front();
  queue_.erase(queue_.begin());
  grant(head);
  return head;
}

void Slots::fill() {
  while (running_ < capacity_ && !queue_.empty()) grant_to_head().wake();
}

Violation connection_limit(std::uint64_t limit, std::uint64_t observed) {
  return {Code::kConnectionLimit,
          fmt::format("pgtether: too many connections for this principal, over max_connections "
                      "({}); close idle connections, or use a smaller pool",
                      limit),
          limit, observed};
}

Violation concurrency_limit(std::uint64_t limit, std::uint64_t observed) {
  return {Code::kConcurrencyLimit,
          fmt::format("pgtether: statement exceeds max_concurrent ({}); run fewer statements at "
                      "once, or ask the user for a higher limit",
                      limit),
          limit, observed};
}

Violation queue_timed_out(std::uint64_t limit, std::uint64_t observed, Duration queue_timeout) {
  return {Code::kConcurrencyLimit,
          fmt::format("pgtether: no slot of max_concurrent ({}) came free within queue_timeout "
                      "({}); run fewer statements at once, then retry",
                      limit, to_string(queue_timeout)),
          limit, observed};
}

Violation queue_full(std::uint64_t limit, std::uint64_t observed) {
  return {Code::kConcurrencyLimit,
          fmt::format("pgtether: {} statements already wait for a slot of max_concurrent ({}); "
                      "run fewer statements at once, then retry",
                      Slots::kLongestQueue, limit),
          limit, observed};
}

}  // namespace pgtether
