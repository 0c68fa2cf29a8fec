#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "proxy/session/session_state.h"
#include "proxy/session/step.h"
#include "rules/execution_plan.h"

namespace pgtether::session {

// The client's message that runs a statement.
enum class Carrier : std::uint8_t { kQuery, kExecute, kFunctionCall };

// How the statement goes upstream.
enum class Transport : std::uint8_t {
  kUnchanged,
  // A Query commits as it ends. Sent as Parse, Bind and Execute, it waits for a Sync instead.
  kConverted,
  // The client's portal is gone or has already run, so the proxy binds the statement again.
  kReplayed,
};

// How the statement can be undone without failing it, so that it can be replayed.
enum class UndoMethod : std::uint8_t {
  kNone,
  kRollback,  // it is the first of its transaction
  kSavepoint,
};

// One statement on its way through run_statement().
struct StatementRun {
  [[nodiscard]] const sql::Statement& get_statement_info() const {
    return execution.statement_info;
  }

  const Execution& execution;
  Carrier carrier = Carrier::kQuery;
  // The client's Execute or FunctionCall.
  std::string_view message;
  // Its Query has several statements.
  bool is_in_script = false;
  // The position of the statement within its Query.
  std::ptrdiff_t position_shift = 0;
  // The client's next message is a Sync, which may go up with this Execute.
  bool is_followed_by_sync = false;

  // The rest is filled in along the sequence.
  ExecutionPlan plan;
  Transport transport = Transport::kUnchanged;
  // The request for the statement's result.
  Request request;
  // The session does not wait for the result before it reads the client's next message.
  bool is_pipelined = false;
  bool has_sent_sync = false;
  UndoMethod undo_method = UndoMethod::kNone;
  // It runs inside a savepoint of the proxy's.
  bool has_savepoint = false;
};

// Binds and executes the statement again under the proxy's own names. Its result is the client's.
void send_replay(Upstream& upstream, const StatementRun& run, Request request);

// For a statement that must be the first of its batch, after a check has run a query there: ends
// that batch, unless it has statements of the client's too.
AsyncStep start_new_batch(SessionState& state, StatementRun& run);

}  // namespace pgtether::session
