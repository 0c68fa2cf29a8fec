#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proxy/mcp/connections.h"

// What a write asks of the server, so that its outcome can be found out whatever happens later.
namespace pgtether::mcp::writes {

// A transaction id means the same only where both of these are the same.
struct History {
  // The cluster's system identifier and the database's OID.
  std::string database;
  // A promotion, or a recovery to a point in time, starts another. Empty on a standby.
  std::string timeline;

  friend bool operator==(const History&, const History&) = default;
};

enum class Fate : std::uint8_t { kInProgress, kCommitted, kAborted, kUnknown };

// Finds out where the connection leads.
Async<std::optional<Error>> query_history(Connection& connection, History& history);

// Begins a transaction, and has the server give it an id at once.
Async<std::optional<Error>> begin(Connection& connection, std::uint64_t& id);

// Makes sure that no crash can have the server give out again any id that it has given so far. Such
// an id would read as committed once its second holder had committed.
Async<std::optional<Error>> secure_ids(Connections& connections, net::Grant grant);

// Makes sure that the open transaction's COMMIT will be answered only once it is on disk.
Async<std::optional<Error>> insist_on_flush(Connection& connection);

// Needs a connection that is outside any transaction.
Async<std::optional<Error>> ask_fate(Connection& connection, std::uint64_t id, Fate& fate);

}  // namespace pgtether::mcp::writes
