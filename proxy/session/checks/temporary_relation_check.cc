#include "proxy/session/checks/temporary_relation_check.h"

#include "proxy/session/gate.h"
#include "proxy/session/internal_query.h"

namespace pgtether::session {

AsyncStep TemporaryRelationCheck::before_execute(SessionState& state, StatementRun& run) const {
  // A name that does not exist is left to the server, which has its own error for that.
  static const std::string kIsPermanent = qualify_sql(
      "SELECT EXISTS (SELECT FROM @pg_class WHERE relpersistence <> 't' "
      "AND oid = @to_regclass(@quote_ident($1)))");

  for (const std::string& name : run.get_statement_info().only_if_temporary) {
    const std::string argument = protocol::frontend::text_argument(name);
    const InternalStatement query{.sql = kIsPermanent, .arguments = argument};
    const std::optional<InternalRows> rows = co_await run_internal_query(state, query);
    if (!rows) co_return StepResult::kFailed;
    if (get_single_value(*rows) != "f")
      co_return co_await enforce(state, *run.get_statement_info().refusal);
  }
  co_return StepResult::kOk;
}

}  // namespace pgtether::session
