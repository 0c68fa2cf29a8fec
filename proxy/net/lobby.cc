#include "proxy/net/lobby.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <chrono>
#include <utility>

namespace pgtether::net {
namespace {

constexpr Duration kAmpleTime = std::chrono::seconds(5);
constexpr std::size_t kFewestSeats = 16;

}  // namespace

bool Lobby::make_room() {
  const std::scoped_lock lock(mutex_);
  while (is_full()) {
    if (now() >= next_warning_) {
      next_warning_ = now() + std::chrono::minutes(1);
      spdlog::warn("{} {}; new ones wait, and take the place of any older than {}", guests_.size(),
                   who_, to_string(kAmpleTime));
    }
    Guest& oldest = guests_.begin()->second;
    if (now() - oldest.since < kAmpleTime) return false;
    oldest.loop->post(std::move(oldest.turn_out));
    guests_.erase(guests_.begin());
  }
  return true;
}

Lobby::Seat Lobby::enter(Loop& loop, Callback turn_out) {
  const std::scoped_lock lock(mutex_);
  guests_.emplace(++arrivals_, Guest{now(), &loop, std::move(turn_out)});
  return {this, [number = arrivals_](Lobby* self) {
            const std::scoped_lock leaving(self->mutex_);
            self->guests_.erase(number);
          }};
}

bool Lobby::is_full() const {
  if (guests_.size() < kFewestSeats) return false;
  rlimit files{};
  return guests_.size() >= seats_ ||
         (getrlimit(RLIMIT_NOFILE, &files) == 0 && guests_.size() >= files.rlim_cur / 4);
}

}  // namespace pgtether::net
