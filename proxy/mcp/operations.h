#pragma once

#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "proxy/mcp/operation.h"

namespace pgtether::mcp {

// Runs operations, and keeps those that have pages left to read: within the spool limits, until
// they expire, and for none but their own caller.
class Operations {
 public:
  using Pointer = std::shared_ptr<Operation>;

  // A page that a continuation has been found to stand for.
  struct Bookmark {
    Pointer operation;
    std::size_t page;
  };

  explicit Operations(Connections& connections);

  // It is not running yet. The error is for a principal with too many async operations.
  std::variant<Pointer, Error> create(Order order);
  // For an operation that is not async. Abandoning the task stops the statement.
  Task run(Pointer operation);
  // Ends a running operation with query_canceled, and discards a finished one.
  void cancel(Operation& operation);
  // Waits, for no longer than `limit`, until it has finished.
  Task await(Operation& operation, Duration limit);

  Envelope page(const Operation& operation, std::size_t index) const;
  // `grant` is what the configuration now gives the caller.
  std::variant<Bookmark, Error> redeem(std::string_view continuation, const net::Grant& grant);
  // For a bookmark just past an operation's spool: the first page of the next leg, which is begun
  // if need be. Any other stays as it is.
  std::variant<Bookmark, Error> follow(Bookmark bookmark, const net::Grant& grant);

 private:
  [[nodiscard]] Pointer find(std::string_view id) const;
  Task work(Operation& operation);
  void finish(Operation& operation);
  Limit<Bytes> reserve(Operation& operation, Bytes size);
  void charge(Operation& operation, Bytes size);
  bool make_place(const std::string& principal);
  bool evict_oldest(const std::string& principal);
  void expire();
  [[nodiscard]] std::string seal(std::string_view claim, const net::Grant& grant) const;

  Connections& connections_;
  const std::string key_;
  net::Timer expiry_timer_;
  // Memory reserved by operations that still exist, kept or not.
  std::map<std::string, Bytes> reserved_by_principal_;
  Bytes reserved_;
  // Oldest first.
  std::list<Pointer> kept_;
};

}  // namespace pgtether::mcp
