#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/writes/effect.h"
#include "rules/writes/history.h"

namespace pgtether {

// What the open transaction has written, with one level for each of the client's savepoints.
class TransactionEffects {
 public:
  struct Level {
    void add(const Level& other);

    WriteEffect effect;
    Rows hourly;
    absl::flat_hash_set<ObjectId> created;
    // Of the savepoint that began the level: its name, and the number of its statement.
    std::string savepoint;
    std::uint32_t statement_number = 0;
  };

  void add(const WriteEffect& effect, Rows hourly, const std::vector<ObjectId>& created);

  void push_savepoint(std::string name, std::uint32_t statement_number);
  // These two ignore a savepoint that was not pushed, so the effects stay counted.
  void release_savepoint(std::string_view name);
  // Returns what was undone.
  Level roll_back_to_savepoint(std::string_view name);
  // Returns all levels as one, and begins the next transaction.
  Level take_all();

  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] bool has_created(ObjectId id) const;

 private:
  [[nodiscard]] std::optional<std::size_t> find_savepoint(std::string_view name) const;
  // Removes the levels from `index` on, and returns them as one.
  Level pop_levels(std::size_t index);

  // The first is the transaction itself.
  std::vector<Level> levels_{1};
};

}  // namespace pgtether
