#include "proxy/session/gate.h"

#include <fmt/format.h>

#include <utility>

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;

StepResult get_step_result(const SessionState& state) {
  return state.failed ? StepResult::kFailed : StepResult::kOk;
}

// The server is idle. A cancel usually arrives too late to abort anything, so this makes sure.
AsyncStep abort_with(SessionState& state, Diagnostic error) {
  Upstream& upstream = state.upstream;
  const bool was_failed = std::exchange(state.failed, true);
  state.deadlines.statement.restart(state.now);
  state.tracker.fail(error.sqlstate(), error.message());

  if (upstream.in_transaction() && !upstream.skipping()) {
    upstream.send_abort();
    upstream.flush();
    co_await state.until(Wait::kServer);
    state.trip.take();
    if (!upstream.skipping()) {
      state.end(Diagnostic::fatal("08P01", "pgtether: the server did not abort the statement"));
      co_return StepResult::kFailed;
    }
  }
  if (!was_failed) state.deliver_error(error);
  co_return StepResult::kFailed;
}

}  // namespace

AsyncStep wait_until_idle(SessionState& state) {
  state.upstream.flush();
  co_await state.until(Wait::kServer);
  if (!state.trip.pending()) co_return get_step_result(state);

  const std::optional<Violation> violation = state.trip.take();
  if (!violation) co_return get_step_result(state);
  if (violation->code != Code::kTransactionTimeout) {
    co_return co_await abort_with(state, state.report(*violation));
  }
  state.end(state.report(*violation));
  co_return StepResult::kFailed;
}

AsyncStep fail(SessionState& state, Diagnostic error) {
  const StepResult result = co_await wait_until_idle(state);
  state.tracker.turn_to();
  if (result == StepResult::kOk) co_await abort_with(state, std::move(error));
  co_return StepResult::kFailed;
}

AsyncStep fail(SessionState& state, Violation violation) {
  const StepResult result = co_await wait_until_idle(state);
  state.tracker.turn_to();
  if (result == StepResult::kOk) co_await abort_with(state, state.report(violation));
  co_return StepResult::kFailed;
}

AsyncStep enforce(SessionState& state, Violation violation) {
  if (!state.enforces(violation)) co_return StepResult::kOk;
  co_return co_await fail(state, std::move(violation));
}

AsyncStep sync(SessionState& state) {
  // A trip can itself open a batch, to abort a transaction block.
  while (state.upstream.batch_open()) {
    state.upstream.sync();
    co_await wait_until_idle(state);
  }
  co_return get_step_result(state);
}

Async<std::optional<Diagnostic>> probe_syntax(SessionState& state, std::string_view statement_name,
                                              std::string_view sql) {
  // Parse reads all of its text before it objects that there are several statements.
  constexpr std::string_view kPrefix = "SELECT;";
  const std::string text = fmt::format("{}{}", kPrefix, sql);

  InternalResult result;
  state.upstream.send(encode(frontend::Parse{statement_name, text}),
                      {.origin = Origin::kProbe,
                       .probes_syntax = true,
                       .position_shift = -std::ssize(kPrefix),
                       .result = &result});
  co_await wait_until_idle(state);
  co_return std::move(result.error);
}

bool is_syntax_error(const std::optional<Diagnostic>& probe_error) {
  return probe_error && (probe_error->sqlstate() != "42601" ||
                         probe_error->get(Diagnostic::kRoutine) != "exec_parse_message");
}

AsyncStep refuse(SessionState& state, Violation refusal, std::string_view statement_name,
                 std::string_view sql) {
  CO_RETURN_IF_FAILED(wait_until_idle(state));
  const std::optional<Diagnostic> error = co_await probe_syntax(state, statement_name, sql);
  if (is_syntax_error(error)) co_return co_await fail(state, *error);
  co_return co_await fail(state, std::move(refusal));
}

}  // namespace pgtether::session
