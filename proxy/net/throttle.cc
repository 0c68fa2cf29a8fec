#include "proxy/net/throttle.h"

#include <absl/hash/hash.h>

#include <algorithm>

namespace pgtether::net {
namespace {

constexpr Duration kFirstPenalty = std::chrono::milliseconds(100);
constexpr Duration kLongestPenalty = std::chrono::seconds(2);
constexpr Duration kMemory = std::chrono::minutes(1);

}  // namespace

Throttle::Record& Throttle::record_of(const Visitor& visitor) {
  const std::size_t hash = absl::HashOf(visitor.user, visitor.address.value_or(IpAddress{}));
  return records_.at(hash % records_.size());
}

Instant Throttle::next_turn(const Visitor& visitor) {
  const std::scoped_lock lock(mutex_);
  return record_of(visitor).next_turn;
}

Task Throttle::wait_turn(Loop& loop, const Visitor& visitor) {
  // Another attempt may have taken the turn, and failed, in the meantime.
  for (Instant turn = next_turn(visitor); turn > now(); turn = next_turn(visitor)) {
    co_await sleep(loop, turn - now());
  }
}

void Throttle::note_failure(const Visitor& visitor) {
  const std::scoped_lock lock(mutex_);
  Record& record = record_of(visitor);
  if (now() - record.next_turn > kMemory) record.penalty = {};
  record.penalty = std::clamp(record.penalty * 2, kFirstPenalty, kLongestPenalty);
  record.next_turn = now() + record.penalty;
}

}  // namespace pgtether::net
