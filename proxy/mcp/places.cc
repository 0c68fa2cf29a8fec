#include "proxy/mcp/places.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

namespace pgtether::mcp {
namespace {

// Writes leave one place for their second sessions, or they could all wait for each other.
std::uint64_t room_for(const Policy& policy, Rank rank) {
  const std::uint64_t most = policy.max_connections.value_or(UINT64_MAX);
  if (rank == Rank::kSecond) return most > 1 ? most : UINT64_MAX;
  return policy.access > Access::kReadOnly && most > 1 ? most - 1 : most;
}

}  // namespace

net::Async<Places::Place> Places::take(Holder holder, Rank rank) {
  Row& row = by_principal_[holder.principal];
  const std::uint64_t room = room_for(*holder.policy, rank);
  const auto position = rank == Rank::kSecond ? row.queue.begin() : row.queue.end();
  if (position == row.queue.begin() && row.taken < room) co_return occupy(row);

  net::Wakeup turn;
  net::Timer timer(loop_);
  if (const auto& patience = holder.policy->queue_timeout) timer.start(*patience, turn.callback());
  const auto entry = row.queue.insert(position, {room, turn.callback()});
  const absl::Cleanup leave = [&] {
    row.queue.erase(entry);
    call_next(row);
  };
  co_await turn;
  co_return row.taken < room ? occupy(row) : nullptr;
}

Places::Place Places::occupy(Row& row) {
  ++row.taken;
  return {&row, [this](Row* own) {
            --own->taken;
            call_next(*own);
          }};
}

void Places::call_next(Row& row) {
  if (row.queue.empty()) return;
  loop_.post([&row] {
    if (row.queue.empty() || row.taken >= row.queue.front().room) return;
    // A copy, since the waiter leaves the queue within the call.
    const net::Callback wake = row.queue.front().wake;
    wake();
  });
}

}  // namespace pgtether::mcp
