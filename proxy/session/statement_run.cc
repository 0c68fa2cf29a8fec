#include "proxy/session/statement_run.h"

#include <utility>

#include "proxy/session/gate.h"

namespace pgtether::session {

void send_replay(Upstream& upstream, const StatementRun& run, Request request) {
  const Execution& execution = run.execution;
  InternalStatement statement{.sql = execution.text};
  if (run.carrier == Carrier::kExecute && execution.source &&
      !execution.portal->arguments.empty()) {
    statement.parameter_types = execution.source->parameter_types;
    statement.arguments = execution.portal->arguments;
    statement.result_formats = execution.portal->result_formats;
  }
  request.origin = Origin::kStandIn;
  upstream.send_internal(statement, std::move(request));
}

AsyncStep start_new_batch(SessionState& state, StatementRun& run) {
  if (state.upstream.batch_ran_statement()) co_return StepResult::kOk;
  // The Sync drops the client's portal.
  if (run.carrier == Carrier::kExecute) run.transport = Transport::kReplayed;
  co_return co_await sync(state);
}

}  // namespace pgtether::session
