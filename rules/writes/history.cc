#include "rules/writes/history.h"

namespace pgtether {

using std::chrono::seconds;

std::optional<WriteHistory::Excess> WriteHistory::reserve(Rows rows, const Limit<Rows>& limit,
                                                          Instant now) {
  const std::scoped_lock lock(mutex_);
  expire(now);
  Excess excess{.total = committed_ + reserved_ + rows};
  if (!exceeds(excess.total, limit)) {
    reserved_ += rows;
    return std::nullopt;
  }
  Rows remaining = excess.total;
  for (const Commit& commit : commits_) {
    remaining.value -= commit.rows.value;
    if (exceeds(remaining, limit)) continue;
    excess.retry_after = std::chrono::ceil<seconds>(commit.time + kWindow - now);
    break;
  }
  return excess;
}

void WriteHistory::release(Rows rows) {
  const std::scoped_lock lock(mutex_);
  reserved_.value -= rows.value;
}

void WriteHistory::commit(Rows rows, Instant now) {
  const std::scoped_lock lock(mutex_);
  reserved_.value -= rows.value;
  committed_ += rows;
  // Rounded up, so that no row leaves the window early.
  const Instant time = std::chrono::ceil<seconds>(now);
  if (commits_.empty() || commits_.back().time < time) commits_.push_back({time});
  commits_.back().rows += rows;
}

void WriteHistory::add_created_object(const std::string& scope, ObjectId id, Instant now) {
  const std::scoped_lock lock(mutex_);
  const ByScope::iterator entry = created_.try_emplace(scope).first;
  if (entry->second.try_emplace(id, now).second) creation_order_.emplace_back(entry, id);
  expire(now);
}

std::optional<Instant> WriteHistory::get_ownership_expiry(const std::string& scope, ObjectId id,
                                                          Instant now) {
  const std::scoped_lock lock(mutex_);
  expire(now);
  const auto entry = created_.find(scope);
  if (entry == created_.end() || !entry->second.contains(id)) return std::nullopt;
  return entry->second.at(id) + kWindow;
}

bool WriteHistory::has_created_objects(const std::string& scope, Instant now) {
  const std::scoped_lock lock(mutex_);
  expire(now);
  return created_.contains(scope);
}

bool WriteHistory::is_empty(Instant now) {
  const std::scoped_lock lock(mutex_);
  expire(now);
  return commits_.empty() && created_.empty();
}

void WriteHistory::expire(Instant now) {
  for (; !commits_.empty() && commits_.front().time + kWindow <= now; commits_.pop_front()) {
    committed_.value -= commits_.front().rows.value;
  }
  for (; !creation_order_.empty(); creation_order_.pop_front()) {
    const auto [entry, id] = creation_order_.front();
    if (creation_order_.size() <= kMaxCreatedObjects && now < entry->second.at(id) + kWindow) break;
    entry->second.erase(id);
    if (entry->second.empty()) created_.erase(entry);
  }
}

std::shared_ptr<WriteHistory> WriteHistories::get_history(const std::string& principal,
                                                          Instant now) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = by_principal_.find(principal); entry != by_principal_.end()) {
    return entry->second;
  }
  // A client that matches no principal is known by its user name, so the names have no bound.
  std::erase_if(by_principal_, [&](const auto& entry) {
    return entry.second.use_count() == 1 && entry.second->is_empty(now);
  });
  return by_principal_[principal] = std::make_shared<WriteHistory>();
}

}  // namespace pgtether
