#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "rules/units.h"

namespace pgtether {

// A database, a table or a column. OIDs, unlike names, cannot pass to another object by RENAME.
struct ObjectId {
  friend bool operator==(const ObjectId&, const ObjectId&) = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ObjectId& id) {
    return Hash::combine(std::move(hash), id.oid, id.column);
  }

  std::uint32_t oid = 0;
  // The attnum of a column, and otherwise 0.
  std::int32_t column = 0;
};

// One principal's writes in the last hour, in this process: the rows that it updated and deleted,
// and the objects that it created. Safe to call from any thread.
class WriteHistory {
 public:
  static constexpr std::chrono::hours kWindow{1};
  // Past this count the oldest objects are forgotten, and so are protected like any other.
  static constexpr std::size_t kMaxCreatedObjects = 200'000;

  struct Excess {
    // With the rows that were refused.
    Rows total;
    // When enough committed rows will have left the window, if that would be enough.
    std::optional<std::chrono::seconds> retry_after;
  };

  // Adds rows of an open transaction, unless the total would then exceed `limit`.
  std::optional<Excess> reserve(Rows rows, const Limit<Rows>& limit, Instant now);
  // Each reserved row is passed to exactly one of these two.
  void release(Rows rows);
  void commit(Rows rows, Instant now);

  // `scope` names the server for a database, and the server and the database for other objects.
  void add_created_object(const std::string& scope, ObjectId id, Instant now);
  // When the object stops counting as the principal's own, if it counts as that now.
  std::optional<Instant> get_ownership_expiry(const std::string& scope, ObjectId id, Instant now);
  bool has_created_objects(const std::string& scope, Instant now);

  bool is_empty(Instant now);

 private:
  struct Commit {
    Instant time;
    Rows rows;
  };
  using CreationTimes = absl::flat_hash_map<ObjectId, Instant>;
  using ByScope = std::map<std::string, CreationTimes>;

  void expire(Instant now);

  std::mutex mutex_;
  // Oldest first, with at most one entry a second.
  std::deque<Commit> commits_;
  Rows committed_;
  Rows reserved_;
  ByScope created_;
  std::deque<std::pair<ByScope::iterator, ObjectId>> creation_order_;
};

// The history of each principal. Safe to call from any thread.
class WriteHistories {
 public:
  std::shared_ptr<WriteHistory> get_history(const std::string& principal, Instant now);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<WriteHistory>> by_principal_;
};

}  // namespace pgtether
