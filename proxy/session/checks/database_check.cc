#include "proxy/session/checks/database_check.h"

#include <utility>

#include "proxy/session/gate.h"
#include "proxy/session/internal_query.h"
#include "proxy/session/writes/row_count.h"
#include "rules/name_patterns.h"

namespace pgtether::session {
namespace {

// Without a name, it is the session's own database.
void send_oid_query(SessionState& state, std::string_view database, Request request) {
  static const std::string kByName = qualify_sql("SELECT oid FROM @pg_database WHERE datname = $1");
  static const std::string kCurrent =
      qualify_sql("SELECT oid FROM @pg_database WHERE datname = @current_database()");
  const std::string argument = protocol::frontend::text_argument(database);
  state.upstream.send_internal(database.empty()
                                   ? InternalStatement{kCurrent}
                                   : InternalStatement{.sql = kByName, .arguments = argument},
                               std::move(request));
}

// Between transactions. A failure leaves the OID unknown, and is no error of the client's.
Async<std::optional<std::uint32_t>> query_oid_as_housekeeping(SessionState& state,
                                                              std::string_view database) {
  const bool was_housekeeping = std::exchange(state.housekeeping, true);
  InternalResult result;
  send_oid_query(state, database, make_final_request(Origin::kProbe, &result));
  co_await sync(state);
  state.housekeeping = was_housekeeping;
  co_return parse_number<std::uint32_t>(get_single_value(result.rows));
}

std::optional<Instant> get_database_ownership_expiry(SessionState& state, std::uint32_t oid) {
  WriteServices& services = state.write_services;
  return services.get_write_history()->get_ownership_expiry(services.get_database_scope().server,
                                                            {oid}, state.now);
}

Async<std::optional<InternalRows>> query_other_database(SessionState& state, std::string database,
                                                        std::string sql) {
  state.remote_result.reset();
  if (!state.write_services.start_remote_query(std::move(database), std::move(sql)))
    co_return std::nullopt;
  co_await state.until(Wait::kRemoteQuery);
  const std::unique_ptr<InternalResult> result = std::move(state.remote_result);
  if (!result || result->error) co_return std::nullopt;
  co_return std::move(result->rows);
}

AsyncStep check_dropped_database(SessionState& state, std::string database, Rows limit) {
  InternalResult result;
  send_oid_query(state, database, make_internal_request(Origin::kInternal, &result));
  CO_RETURN_IF_FAILED(wait_until_idle(state));
  const auto oid = parse_number<std::uint32_t>(get_single_value(result.rows));
  if (!oid || get_database_ownership_expiry(state, *oid)) co_return StepResult::kOk;

  const QueryRunner run_query = [&state, database](std::string sql) {
    return query_other_database(state, database, std::move(sql));
  };
  std::optional<WriteCharge> charge = co_await count_database_rows(run_query, limit);
  if (state.trip.pending()) co_return co_await fail(state, state.trip.violation());
  if (!charge) {
    charge = {.max_dropped = std::nullopt,
              .uncounted_reason = "pgtether cannot log in to that database"};
  }
  if (charge->max_dropped && *charge->max_dropped <= limit) {
    state.tracker.note_effect(charge->effect, /*is_pending=*/false);
    co_return StepResult::kOk;
  }
  co_return co_await enforce(state, make_drop_database_violation(database, *charge, limit));
}

}  // namespace

AsyncStep DatabaseCheck::before_execute(SessionState& state, StatementRun& run) const {
  const sql::Statement& statement_info = run.get_statement_info();
  const Policy& policy = state.policy();
  if (auto refusal =
          check_database_names(statement_info, state.write_services.get_database_scope(), policy)) {
    co_return co_await enforce(state, *std::move(refusal));
  }
  // Inside a block the server refuses DROP DATABASE. The limit is the policy's, even where the
  // session's own database is disposable.
  const std::string& database = statement_info.databases.front();
  if (statement_info.kind != sql::Kind::kDropDatabase || state.upstream.in_block() ||
      !policy.max_rows_dropped || matches_any_pattern(policy.disposable_databases, database)) {
    co_return StepResult::kOk;
  }
  CO_RETURN_IF_FAILED(check_dropped_database(state, database, *policy.max_rows_dropped));
  co_return co_await start_new_batch(state, run);
}

AsyncStep DatabaseCheck::after_execute(SessionState& state, StatementRun& run) const {
  const sql::Statement& statement_info = run.get_statement_info();
  if (statement_info.kind != sql::Kind::kCreateDatabase) co_return StepResult::kOk;

  const auto oid = co_await query_oid_as_housekeeping(state, statement_info.databases.front());
  WriteServices& services = state.write_services;
  if (oid) {
    services.get_write_history()->add_created_object(services.get_database_scope().server, {*oid},
                                                     state.now);
  }
  co_return StepResult::kOk;
}

Task check_database_ownership(SessionState& state) {
  WriteServices& services = state.write_services;
  if (!services.get_write_history()->has_created_objects(services.get_database_scope().server,
                                                         state.now))
    co_return;
  const auto oid = co_await query_oid_as_housekeeping(state, "");
  if (oid) {
    state.database_ownership_expiry =
        get_database_ownership_expiry(state, *oid).value_or(Instant());
  }
}

}  // namespace pgtether::session
