#include "proxy/session/extended_query.h"

#include <utility>

#include "proxy/session/admission.h"
#include "proxy/session/checks/cost_check.h"
#include "proxy/session/dialect_query.h"
#include "proxy/session/gate.h"
#include "proxy/session/statement_sequence.h"
#include "proxy/session/writes/write_state.h"

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;

// Plain INSERTs run back to back, and only their commit waits. Anything else waits for them, as
// does a named statement or portal, because it would outlast their failure.
bool must_wait(const SessionState& state, const sql::Statement& statement_info,
               std::string_view name) {
  return state.upstream.owes_result() && !(statement_info.is_plain_insert && name.empty());
}

// In a pipeline, statement_timeout applies to each statement separately.
void restart_statement_clock(SessionState& state) {
  if (!state.upstream.owes_result() && std::exchange(state.deadlines.has_statement_ended, false)) {
    state.deadlines.statement.restart(state.now);
  }
}

// The server refuses several statements in one Parse, but the tokenizer has judged only the first,
// so the text must not go up as it is.
AsyncStep refuse_multiple_statements(SessionState& state, frontend::Parse parse) {
  CO_RETURN_IF_FAILED(wait_until_idle(state));
  const std::optional<Diagnostic> error = co_await probe_syntax(state, parse.name, parse.sql);
  co_return co_await fail(
      state, error.value_or(Diagnostic::error(
                 "42601", "cannot insert multiple commands into a prepared statement")));
}

}  // namespace

AsyncStep on_parse(SessionState& state, frontend::Parse parse, std::string_view message) {
  std::optional<sql::Dialect> dialect = state.setup.parameters.dialect();
  if (is_dialect_uncertain(state, parse.sql)) dialect = co_await query_dialect(state);
  if (!dialect) co_return StepResult::kFailed;

  std::shared_ptr<PreparedStatement> prepared =
      state.registry.prepare(parse.sql, parse.parameter_types, *dialect, state.setup.policy);
  const sql::Statement& statement_info = prepared->get_statement_info(state.setup.policy);
  if (must_wait(state, statement_info, parse.name)) CO_RETURN_IF_FAILED(wait_until_idle(state));
  restart_statement_clock(state);
  state.tracker.open(prepared);

  if (state.policy().enforced()) {
    if (!prepared->is_single()) co_return co_await refuse_multiple_statements(state, parse);
    if (const Violation* refusal = get_outright_refusal(statement_info)) {
      co_return co_await refuse(state, *refusal, parse.name, parse.sql);
    }
  }
  if (const auto full = state.registry.check_room(); full && !parse.name.empty()) {
    co_return co_await fail(state, *full);
  }
  CO_RETURN_IF_FAILED(acquire_slot(state, statement_info, false));
  state.registry.set_statement(parse.name, std::move(prepared), state.upstream.send(message, {}));
  co_return StepResult::kOk;
}

AsyncStep on_bind(SessionState& state, frontend::Bind bind, std::string_view message) {
  const Execution execution = state.registry.resolve_statement(bind.statement, state.setup.policy);
  const sql::Statement& statement_info = execution.statement_info;
  const bool checks_cost = needs_cost_check(statement_info, state.policy());
  if (must_wait(state, statement_info, bind.portal) ||
      (checks_cost && state.upstream.owes_result())) {
    CO_RETURN_IF_FAILED(wait_until_idle(state));
  }
  restart_statement_clock(state);
  state.tracker.open(execution.source, bind.arguments);

  // Planning can call functions, and the policy may have changed since Parse.
  if (const Violation* refusal = get_outright_refusal(statement_info);
      refusal && state.policy().enforced()) {
    co_return co_await fail(state, *refusal);
  }
  if (const auto full = state.registry.check_room(); full && !bind.portal.empty()) {
    co_return co_await fail(state, *full);
  }
  CO_RETURN_IF_FAILED(acquire_slot(state, statement_info, false));
  auto portal = std::make_shared<Portal>(Portal{.source = execution.source, .bound = true});
  if (may_be_replayed(statement_info)) {
    portal->arguments = bind.arguments;
    portal->result_formats = bind.result_formats;
  }
  state.registry.set_portal(bind.portal, std::move(portal), state.upstream.send(message, {}));
  if (!checks_cost) co_return StepResult::kOk;

  // Behind the Bind, which runs nothing, so that a fault in the parameters is the client's own.
  const InternalStatement bound{{}, execution.source->parameter_types, bind.arguments};
  co_return co_await check_cost(state, execution, bound, 0);
}

AsyncStep on_execute(SessionState& state, frontend::Execute execute, std::string_view message) {
  const Execution execution = state.registry.resolve_portal(execute.portal, state.setup.policy);
  const sql::Statement& statement_info = execution.statement_info;
  if (must_wait(state, statement_info, execute.portal)) CO_RETURN_IF_FAILED(wait_until_idle(state));
  restart_statement_clock(state);
  // The portal of a cursor has only its DECLARE to show.
  state.tracker.open(execution.source || !execution.portal ? execution.source
                                                           : execution.portal->source);

  // Whether the server heeds a Sync behind COPY FROM depends on how far the COPY gets.
  StatementRun run{
      .execution = execution,
      .carrier = Carrier::kExecute,
      .message = message,
      .is_followed_by_sync = state.inbox.next_is(frontend::kSync) && !statement_info.copies_in};
  const StepResult result = co_await run_statement(state, run);
  if (!run.is_pipelined) state.deliver_held_completion();
  if (run.has_sent_sync) {
    state.inbox.pop();
    co_await report_ready(state);
  } else if (result == StepResult::kOk && ends_transaction(statement_info)) {
    // Only after a Sync can the settings be restored for the transaction that follows.
    co_return co_await sync(state);
  }
  co_return result;
}

AsyncStep on_close(SessionState& state, frontend::Close close, std::string_view message) {
  if (state.upstream.owes_result()) CO_RETURN_IF_FAILED(wait_until_idle(state));
  const std::uint64_t request = state.upstream.send(message, {});
  if (close.target == frontend::Target::kPortal) {
    state.registry.set_portal(close.name, nullptr, request);
    co_return StepResult::kOk;
  }
  state.registry.set_statement(close.name, nullptr, request);
  if (state.writes) state.writes->probe.note_statement_closed(close.name);
  co_return StepResult::kOk;
}

AsyncStep on_sync(SessionState& state) {
  if (state.upstream.owes_non_final() && state.upstream.batch_has_effects())
    co_await wait_until_idle(state);
  // Even an empty batch goes up: a client may be using it to see whether the server is there.
  state.upstream.open_batch();
  co_await report_ready(state);
  co_return StepResult::kOk;
}

}  // namespace pgtether::session
