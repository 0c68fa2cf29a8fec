#include "proxy/mcp/writes/transactions.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <utility>

namespace pgtether::mcp::writes {

Async<std::optional<Error>> query_history(Connection& connection, History& history) {
  connection.client().send_aside(
      "SELECT pg_catalog.concat(system_identifier, '/', oid) "
      "FROM pg_catalog.pg_control_system(), pg_catalog.pg_database "
      "WHERE datname OPERATOR(pg_catalog.=) pg_catalog.current_database()");
  // pg_control_checkpoint() has the timeline too, but only some time after a promotion.
  std::optional<Error> error = co_await connection.ask(
      "SELECT CASE WHEN NOT pg_catalog.pg_is_in_recovery() THEN "
      "pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8) END");
  if (error) co_return error;
  history.database = connection.values().at(0);
  history.timeline = connection.values().at(1);
  co_return std::nullopt;
}

Async<std::optional<Error>> begin(Connection& connection, std::uint64_t& id) {
  connection.client().send_aside("BEGIN");
  std::optional<Error> error = co_await connection.ask("SELECT pg_catalog.pg_current_xact_id()");
  if (error || absl::SimpleAtoi(connection.values().at(0), &id)) co_return error;
  co_return Error::of(Fault::kPostgresError, "the server gave no transaction id");
}

// Recovery resumes after the highest id in the WAL, so a later id has to get there. A commit waits
// for the disk only if its transaction has written WAL. A message does that without a table, and
// the savepoint keeps it from the subscribers of logical decoding.
Async<std::optional<Error>> secure_ids(Connections& connections, net::Grant grant) {
  Connection witness(connections, std::move(grant), Rank::kSecond);
  std::optional<Error> error = co_await witness.open();
  if (error) {
    if (error->is(Code::kConnectionLimit)) error->hint = "A write briefly needs two connections.";
    co_return error;
  }
  net::LocalClient& client = witness.client();
  client.send_aside("BEGIN");
  client.send_aside("SET LOCAL synchronous_commit = local");
  client.send_aside("SAVEPOINT witness");
  client.send_aside("SELECT pg_catalog.pg_logical_emit_message(true, 'pgtether', '')");
  client.send_aside("ROLLBACK TO witness");
  error = co_await witness.ask("COMMIT");
  co_return error;
}

Async<std::optional<Error>> insist_on_flush(Connection& connection) {
  return connection.ask(
      "SELECT pg_catalog.set_config('synchronous_commit', 'local', true) "
      "WHERE pg_catalog.current_setting('synchronous_commit') OPERATOR(pg_catalog.=) 'off'");
}

Async<std::optional<Error>> ask_fate(Connection& connection, std::uint64_t id, Fate& fate) {
  constexpr std::string_view kInTheFuture = "22023";

  const std::string question = fmt::format("SELECT pg_catalog.pg_xact_status('{}')", id);
  std::optional<Error> error = co_await connection.ask(question);
  fate = Fate::kUnknown;
  if (error) {
    if (text_of(member(error->details, "sqlstate")) == kInTheFuture) error.reset();
    co_return error;
  }
  // It is null for an id so old that the server has forgotten.
  const std::string& status = connection.values().at(0);
  if (status == "in progress") fate = Fate::kInProgress;
  if (status == "committed") fate = Fate::kCommitted;
  if (status == "aborted") fate = Fate::kAborted;
  co_return std::nullopt;
}

}  // namespace pgtether::mcp::writes
