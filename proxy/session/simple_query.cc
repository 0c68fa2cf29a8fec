#include "proxy/session/simple_query.h"

#include <fmt/format.h>

#include <array>
#include <optional>

#include "proxy/session/admission.h"
#include "proxy/session/dialect_query.h"
#include "proxy/session/gate.h"
#include "proxy/session/script.h"
#include "proxy/session/statement_sequence.h"

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;

AsyncStep run_query(SessionState& state, std::string_view sql) {
  std::optional<sql::Dialect> dialect = state.setup.parameters.dialect();
  if (is_dialect_uncertain(state, sql)) dialect = co_await query_dialect(state);
  if (!dialect) co_return StepResult::kFailed;

  state.tracker.open(sql, *dialect);
  sql::StatementReader reader(sql, *dialect, state.policy());
  const Execution execution =
      state.registry.resolve({read_statement(reader), sql, *dialect}, state.setup.policy);
  if (!reader.at_end()) co_return co_await run_script(state, sql, *dialect);
  if (const Violation* refusal = get_outright_refusal(execution.statement_info);
      refusal && state.policy().enforced()) {
    co_return co_await refuse(state, *refusal, "", sql);
  }
  StatementRun run{.execution = execution};
  co_return co_await run_query_statement(state, run);
}

}  // namespace

AsyncStep run_query_statement(SessionState& state, StatementRun& run) {
  CO_RETURN_IF_FAILED(run_statement(state, run));
  // A Query leaves no portal behind.
  if (run.transport == Transport::kConverted && state.upstream.in_block()) {
    state.upstream.send(encode(frontend::Close{frontend::Target::kPortal}),
                        make_final_request(Origin::kInternal));
  }
  co_return StepResult::kOk;
}

AsyncStep on_query(SessionState& state, std::string_view sql) {
  state.deadlines.statement.restart(state.now);
  state.registry.forget_unnamed();
  const StepResult result = co_await run_query(state, sql);
  co_await report_ready(state);
  co_return result;
}

AsyncStep on_function_call(SessionState& state, std::uint32_t oid, std::string_view message) {
  const Execution execution{.statement_info = sql::function_call(oid, state.policy())};
  state.deadlines.statement.restart(state.now);
  // It has no SQL. The quotes keep the OID from being redacted.
  std::array<char, 32> label{};
  const char* label_end = fmt::format_to(label.data(), "FUNCTION CALL \"{}\"", oid);
  state.tracker.open({label.data(), label_end}, sql::Dialect());

  StatementRun run{.execution = execution, .carrier = Carrier::kFunctionCall, .message = message};
  const StepResult result = co_await run_statement(state, run);
  co_await report_ready(state);
  co_return result;
}

}  // namespace pgtether::session
