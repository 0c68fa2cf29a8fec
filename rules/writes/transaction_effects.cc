#include "rules/writes/transaction_effects.h"

#include <algorithm>
#include <span>
#include <utility>

namespace pgtether {

void TransactionEffects::Level::add(const Level& other) {
  effect.add(other.effect);
  hourly += other.hourly;
  created.insert(other.created.begin(), other.created.end());
}

void TransactionEffects::add(const WriteEffect& effect, Rows hourly,
                             const std::vector<ObjectId>& created) {
  Level& level = levels_.back();
  level.effect.add(effect);
  level.hourly += hourly;
  level.created.insert(created.begin(), created.end());
}

void TransactionEffects::push_savepoint(std::string name, std::uint32_t statement_number) {
  constexpr std::size_t kMaxLevels = 20'000;
  // The oldest savepoints are forgotten, so a rollback to one of them leaves its effects counted.
  if (levels_.size() == kMaxLevels) {
    const std::span<const Level> oldest = std::span(levels_).subspan(1, kMaxLevels / 2);
    for (const Level& level : oldest) levels_.front().add(level);
    levels_.erase(levels_.begin() + 1, levels_.begin() + 1 + std::ssize(oldest));
  }
  levels_.push_back({.savepoint = std::move(name), .statement_number = statement_number});
}

void TransactionEffects::release_savepoint(std::string_view name) {
  const std::optional<std::size_t> index = find_savepoint(name);
  if (!index) return;
  const Level released = pop_levels(*index);
  levels_.back().add(released);
}

TransactionEffects::Level TransactionEffects::roll_back_to_savepoint(std::string_view name) {
  const std::optional<std::size_t> index = find_savepoint(name);
  if (!index) return {};
  Level undone = pop_levels(*index);
  push_savepoint(undone.savepoint, undone.statement_number);
  return undone;
}

TransactionEffects::Level TransactionEffects::take_all() {
  Level all = pop_levels(0);
  levels_.emplace_back();
  return all;
}

bool TransactionEffects::is_empty() const {
  return levels_.size() == 1 && levels_.front().effect.tables.empty() &&
         levels_.front().created.empty();
}

bool TransactionEffects::has_created(ObjectId id) const {
  return std::ranges::any_of(levels_,
                             [&](const Level& level) { return level.created.contains(id); });
}

std::optional<std::size_t> TransactionEffects::find_savepoint(std::string_view name) const {
  for (std::size_t index = levels_.size() - 1; index > 0; --index) {
    if (levels_[index].savepoint == name) return index;
  }
  return std::nullopt;
}

TransactionEffects::Level TransactionEffects::pop_levels(std::size_t index) {
  Level merged = std::move(levels_[index]);
  for (const Level& level : std::span(levels_).subspan(index + 1)) merged.add(level);
  levels_.resize(index);
  return merged;
}

}  // namespace pgtether
