#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proxy/mcp/connections.h"
#include "proxy/mcp/envelope.h"
#include "proxy/mcp/values.h"

namespace pgtether::mcp {

struct Statement {
  // The adapter's own words ahead of the caller's, in ASCII. An error's position leaves them out.
  std::string prefix;
  std::string sql;
  Json parameters = Json::array();
};

// Where a result's rows go.
class RowSink {
 public:
  virtual ~RowSink() = default;
  // For a sink that has to pause the session. `client` lasts until read() ends.
  virtual void begin(net::LocalClient& /*client*/) {}
  // False if it can take neither this row nor any more. The statement is then cancelled.
  virtual bool take(std::span<const Column> columns, const Row& row) = 0;
};

// How a statement went. It is filled in as the statement runs.
struct Outcome {
  // Not set for the cancel that follows a sink's refusal.
  std::optional<Error> error;
  std::vector<Column> columns;
  // The names of their types, once the statement has ended.
  std::vector<std::string> types;
  std::uint64_t rows = 0;
  std::string tag;
  std::vector<Warning> notices;
  std::string snapshot;
  std::string trace_id;
  // Set beforehand by one who must name the trace before there is a session.
  std::optional<std::uint64_t> trace_seed;
  // Of the rows, as they came on the wire.
  Bytes row_bytes;
};

// What follows a statement on its connection, besides name_types().
enum class Sequel : std::uint8_t {
  kMoreWork,
  kRollback,  // which cannot change the result, so nobody waits for it
};

// Runs one statement in the connection's open transaction.
Task execute(Connection& connection, const Statement& statement, RowSink& sink, Outcome& outcome,
             Sequel sequel = Sequel::kMoreWork);

// Fills in the outcome's `types`. It may roll back an open transaction to do so.
Task name_types(Connection& connection, Outcome& outcome);

// Runs one statement in a session and a read-only transaction of its own, which is rolled back.
Task read(Connections& connections, net::Grant grant, const Statement& statement, RowSink& sink,
          Outcome& outcome);

}  // namespace pgtether::mcp
