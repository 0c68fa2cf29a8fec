#include "proxy/session/reset.h"

#include "protocol/frontend.h"
#include "proxy/session/gate.h"
#include "proxy/session/settings.h"

namespace pgtether::session {

namespace frontend = protocol::frontend;

AsyncStep reset_for_reuse(SessionState& state, bool in_block) {
  Upstream& upstream = state.upstream;
  InternalResult result;
  // None of it is final, or a read that runs ahead of it would pass for a commit.
  const Request request = make_internal_request(Origin::kProbe, &result);
  if (in_block) upstream.send_unnamed("ROLLBACK", request);
  upstream.send_unnamed("DISCARD ALL", request);
  upstream.send(encode(frontend::Close{frontend::Target::kStatement}), request);
  set_pinned(state, request);
  CO_RETURN_IF_FAILED(sync(state));
  if (result.error) co_return StepResult::kOk;

  if (!state.setup.managed.survive_reset()) co_await refresh_settings(state);
  if (!state.failed && !upstream.in_transaction()) state.as_new_after = upstream.sent();
  co_return StepResult::kOk;
}

}  // namespace pgtether::session
