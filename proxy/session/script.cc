#include "proxy/session/script.h"

#include <optional>
#include <utility>

#include "proxy/session/gate.h"
#include "proxy/session/implicit_block.h"
#include "proxy/session/script_dialect.h"
#include "proxy/session/settings.h"
#include "proxy/session/simple_query.h"

namespace pgtether::session {
namespace {

// The server parses all of a Query before it runs any. The probe that shows a syntax error aborts
// either way, so inside a transaction it gets a savepoint.
AsyncStep check_syntax(SessionState& state, std::string_view sql) {
  Upstream& upstream = state.upstream;
  const bool needs_savepoint = upstream.status() == TransactionStatus::kInBlock;
  const Request request = make_final_request(Origin::kInternal);
  const bool was_housekeeping = std::exchange(state.housekeeping, true);

  if (needs_savepoint) upstream.send_savepoint(request);
  const std::optional<Diagnostic> error = co_await probe_syntax(state, "", sql);
  StepResult result = co_await sync(state);
  if (needs_savepoint && result == StepResult::kOk) {
    upstream.send_rollback_to_savepoint(request);
    upstream.send_release_savepoint(request);
    result = co_await sync(state);
  }
  state.housekeeping = was_housekeeping;
  if (is_syntax_error(error)) co_return co_await fail(state, *error);
  co_return result;
}

AsyncStep run_script_statement(SessionState& state, sql::ScriptStatement statement,
                               sql::Dialect dialect) {
  const Execution execution = state.registry.resolve(
      {std::move(statement.statement_info), statement.text, dialect}, state.setup.policy);
  const sql::Statement& statement_info = execution.statement_info;

  state.deliver_held_completion();
  if (settings_need_refresh(state)) co_await refresh_settings(state);
  if (!controls_transaction(statement_info) ||
      statement_info.kind == sql::Kind::kPrepareTransaction) {
    open_implicit_block(state);
    CO_RETURN_IF_FAILED(sync(state));
  }
  StatementRun run{
      .execution = execution, .is_in_script = true, .position_shift = statement.position};
  CO_RETURN_IF_FAILED(run_query_statement(state, run));
  // Inside the block this commits nothing, and has the server report the settings that changed.
  co_return co_await sync(state);
}

}  // namespace

AsyncStep run_script(SessionState& state, std::string_view sql, sql::Dialect dialect) {
  // What an open batch has done belongs to the Query's transaction.
  if (state.upstream.batch_open()) {
    open_implicit_block(state);
    CO_RETURN_IF_FAILED(sync(state));
  }
  CO_RETURN_IF_FAILED(check_syntax(state, sql));

  // By now the server has reported what an open batch had changed.
  const ScriptDialect script_dialect(state.setup.parameters, dialect);
  sql::ScriptReader reader = script_dialect.make_reader(sql);
  while (std::optional<sql::ScriptStatement> statement = reader.read_next(state.policy())) {
    state.tracker.open(statement->text, dialect);
    if (auto refusal = script_dialect.check_statement(statement->text)) {
      co_return co_await fail(state, *std::move(refusal));
    }
    CO_RETURN_IF_FAILED(run_script_statement(state, *std::move(statement), dialect));
  }
  co_return StepResult::kOk;
}

}  // namespace pgtether::session
