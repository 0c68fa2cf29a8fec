#include "proxy/session/writes/inner_commit.h"

#include <array>

#include "proxy/session/gate.h"
#include "proxy/session/implicit_block.h"
#include "proxy/session/internal_query.h"
#include "proxy/session/writes/write_state.h"

namespace pgtether::session {
namespace {

constexpr std::string_view kInvalidTransactionTermination = "2D000";

Violation make_inner_commit_violation() {
  return make_unmeasurable_violation(
      "it commits or rolls back by itself, and so none of it was kept; remove the COMMIT or "
      "ROLLBACK, or ask the user for access level unrestricted");
}

// Looks at the text of a DO block ($1), or at each procedure with the name that a CALL gives ($2).
// A procedure that is compiled, or that calls another one, is assumed to commit.
Async<std::optional<InternalRows>> query_transaction_control(SessionState& state,
                                                             const Execution& execution) {
  static const std::string kSql = qualify_sql(
      "SELECT @bool_or(source ~* $3) FROM (SELECT $1::@text AS source UNION ALL "
      "SELECT CASE WHEN probin IS NULL THEN prosrc ELSE 'commit' END FROM @pg_proc "
      "WHERE proname = $2 AND prokind = 'p') sources");
  constexpr const char* kPattern = R"((\m|_)((?<!on\s)commit|rollback|call)\M)";

  const bool is_call = execution.statement_info.routine == sql::Routine::kProcedure;
  const std::array<std::optional<std::string>, 3> values = {
      std::string(is_call ? "" : execution.text), execution.statement_info.name, kPattern};
  const std::string arguments = protocol::frontend::text_arguments(values);
  const InternalStatement query{.sql = kSql, .arguments = arguments};
  co_return co_await run_internal_query(state, query);
}

}  // namespace

bool can_commit_inside(const SessionState& state, const sql::Statement& statement_info) {
  return !state.upstream.in_block() && (statement_info.routine == sql::Routine::kProcedure ||
                                        statement_info.routine == sql::Routine::kDoBlock);
}

AsyncStep prevent_inner_commit(SessionState& state, StatementRun& run) {
  if (run.plan.forbids_inner_commit) {
    state.writes->error_substitution = {kInvalidTransactionTermination,
                                        make_inner_commit_violation};
  } else {
    const std::optional<InternalRows> rows =
        co_await query_transaction_control(state, run.execution);
    if (!rows) co_return StepResult::kFailed;
    if (get_single_value(*rows) == "t") {
      run.plan.measures_effect = false;
      co_return co_await start_new_batch(state, run);
    }
  }
  open_implicit_block(state);
  co_return StepResult::kOk;
}

}  // namespace pgtether::session
