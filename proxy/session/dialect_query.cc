#include "proxy/session/dialect_query.h"

#include "proxy/session/gate.h"
#include "proxy/session/internal_query.h"

namespace pgtether::session {

bool is_dialect_uncertain(const SessionState& state, std::string_view sql) {
  return state.upstream.batch_ran_statement() &&
         state.upstream.status() != TransactionStatus::kFailed && sql::depends_on_dialect(sql);
}

Async<std::optional<sql::Dialect>> query_dialect(SessionState& state) {
  StepResult step = co_await wait_until_idle(state);
  if (step == StepResult::kFailed) co_return std::nullopt;

  InternalResult strings;
  InternalResult encoding;
  state.upstream.send_internal({"SHOW standard_conforming_strings"},
                               make_internal_request(Origin::kInternal, &strings));
  state.upstream.send_internal({"SHOW client_encoding"},
                               make_internal_request(Origin::kInternal, &encoding));
  step = co_await wait_until_idle(state);
  if (step == StepResult::kFailed) co_return std::nullopt;

  sql::Dialect dialect;
  dialect.standard_conforming_strings = get_single_value(strings.rows) == "on";
  dialect.encoding = sql::encoding_named(get_single_value(encoding.rows));
  co_return dialect;
}

}  // namespace pgtether::session
