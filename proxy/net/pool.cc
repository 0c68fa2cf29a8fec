#include "proxy/net/pool.h"

#include <algorithm>
#include <array>
#include <utility>
#include <variant>

namespace pgtether::net {

std::optional<Pool::Entry> Pool::take_entry(const Key& key) {
  const std::scoped_lock lock(mutex_);
  std::list<Entry>& entries = idle_[key.principal];
  const auto found = std::ranges::find(entries.rbegin(), entries.rend(), key, &Entry::key);
  if (found == entries.rend()) return std::nullopt;
  Entry entry = std::move(*found);
  entries.erase(std::next(found).base());
  return entry;
}

std::optional<Pool::Connection> Pool::take(Loop& loop, const Key& key) {
  while (std::optional<Entry> entry = take_entry(key)) {
    Stream stream(loop, std::move(entry->stream));
    std::array<char, 1> byte{};
    if (const Transfer news = stream.read(byte); news.closed || news.size > 0) continue;
    return Connection{{{std::move(stream)}, std::move(entry->backend)},
                      entry->managed,
                      std::move(entry->parameters),
                      std::move(entry->counter_baseline)};
  }
  return std::nullopt;
}

void Pool::put(Key key, Connection connection) {
  const std::scoped_lock lock(mutex_);
  if (!suspension_.expired()) return;
  std::list<Entry>& entries = idle_[key.principal];
  entries.push_back({std::move(key), connection.link.peer.stream.park(),
                     std::move(connection.link.backend), connection.managed,
                     std::move(connection.parameters), std::move(connection.counter_baseline),
                     now() + idle_timeout_});
  if (entries.size() > size_per_principal_) entries.pop_front();
}

// An idle backend takes a bare close for a Terminate.
void Pool::expire(Instant now) {
  const std::scoped_lock lock(mutex_);
  for (auto& [principal, entries] : idle_) {
    std::erase_if(entries, [&](const Entry& entry) { return entry.expires <= now; });
  }
}

Pool::Suspension Pool::suspend() {
  const std::scoped_lock lock(mutex_);
  Suspension suspension = suspension_.lock();
  if (!suspension) suspension_ = suspension = std::make_shared<std::monostate>();
  idle_.clear();
  return suspension;
}

void Pool::close() {
  const std::scoped_lock lock(mutex_);
  size_per_principal_ = 0;
  idle_.clear();
}

}  // namespace pgtether::net
