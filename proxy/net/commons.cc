#include "proxy/net/commons.h"

#include <utility>

namespace pgtether::net {

void CancelDirectory::add(const std::string& key, SessionAddress session) {
  const std::scoped_lock lock(mutex_);
  sessions_[key] = session;
}

void CancelDirectory::remove(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  sessions_.erase(key);
}

std::optional<SessionAddress> CancelDirectory::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = sessions_.find(key);
  return found == sessions_.end() ? std::nullopt : std::optional(found->second);
}

Activity::Token Activity::begin() {
  const std::scoped_lock lock(mutex_);
  ++count_;
  return {this, [](Activity* self) {
            const std::scoped_lock ending(self->mutex_);
            if (--self->count_ == 0) self->at_rest_.notify_all();
          }};
}

void Activity::wait_for_rest(Duration limit) {
  std::unique_lock lock(mutex_);
  at_rest_.wait_for(lock, limit, [&] { return count_ == 0; });
}

void Scoreboard::add_session(std::uint64_t statements, Tally delivered) {
  const std::scoped_lock lock(mutex_);
  ++totals_.connections;
  totals_.statements += statements;
  totals_.rows += delivered.rows;
  totals_.bytes += delivered.bytes;
}

void Scoreboard::add_trip(Trip trip) {
  constexpr std::size_t kMostKept = 50;
  const std::scoped_lock lock(mutex_);
  ++totals_.trips[std::string(info(trip.code).name)];
  recent_trips_.push_front(std::move(trip));
  if (recent_trips_.size() > kMostKept) recent_trips_.pop_back();
}

std::deque<Scoreboard::Trip> Scoreboard::recent_trips() const {
  const std::scoped_lock lock(mutex_);
  return recent_trips_;
}

Totals Scoreboard::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

bool Pauses::covers(const std::string& principal) const {
  const std::scoped_lock lock(mutex_);
  return state_.covers(principal);
}

Pauses::State Pauses::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

void Pauses::set(State state) {
  const std::scoped_lock lock(mutex_);
  state_ = std::move(state);
}

void Kills::note(const std::string& principal, Instant now) {
  const std::scoped_lock lock(mutex_);
  last_[principal] = now;
}

bool Kills::since(const std::string& principal, Instant time) const {
  const std::scoped_lock lock(mutex_);
  const auto found = last_.find(principal);
  return found != last_.end() && found->second >= time;
}

}  // namespace pgtether::net
