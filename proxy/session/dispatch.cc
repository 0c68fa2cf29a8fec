#include "proxy/session/dispatch.h"

#include <fmt/format.h>

#include <utility>

#include "proxy/session/checks/database_check.h"
#include "proxy/session/extended_query.h"
#include "proxy/session/gate.h"
#include "proxy/session/reset.h"
#include "proxy/session/settings.h"
#include "proxy/session/simple_query.h"
#include "proxy/session/statement_sequence.h"

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;
using protocol::Message;

AsyncStep make_ready_step(StepResult result) { co_return result; }

AsyncStep end_on_violation(SessionState& state, std::string_view what, char type) {
  state.end(Diagnostic::fatal("08P01", fmt::format("pgtether: {} message '{}'", what, type)));
  return make_ready_step(StepResult::kFailed);
}

Task greet(SessionState& state) {
  state.housekeeping = true;
  co_await establish_settings(state);
  if (!state.ended && state.policy().access > Access::kReadOnly)
    co_await check_database_ownership(state);
  state.housekeeping = false;
  if (state.ended) co_return;
  // That took more room than the client's own statements are likely to.
  state.shrink();

  state.setup.parameters.set("pgtether.version", PGTETHER_VERSION);
  state.setup.parameters.report_changes(state.to_client);
  if (state.setup.client_key) state.to_client.append(encode(*state.setup.client_key));
  co_await report_ready(state);
}

AsyncStep end_session(SessionState& state) {
  state.leaving = true;
  state.housekeeping = true;
  co_await wait_until_idle(state);
  state.release_slot();
  if (state.setup.pooled && !state.upstream.batch_open() && !is_as_new(state)) {
    co_await reset_for_reuse(state, state.upstream.in_block());
  }
  state.end();
  co_return StepResult::kOk;
}

// The views that the handlers get stay valid, because the caller holds `message` until they end.
AsyncStep handle_message(SessionState& state, const Message& message) {
  const std::string_view body = message.body();
  switch (message.type()) {
    case frontend::kParse:
      if (auto parse = frontend::decode_parse(body))
        return on_parse(state, *parse, message.bytes());
      break;
    case frontend::kBind:
      if (auto bind = frontend::decode_bind(body)) return on_bind(state, *bind, message.bytes());
      break;
    case frontend::kExecute:
      if (auto run = frontend::decode_execute(body))
        return on_execute(state, *run, message.bytes());
      break;
    case frontend::kClose:
      if (auto close = frontend::decode_close(body))
        return on_close(state, *close, message.bytes());
      break;
    case frontend::kQuery:
      if (auto sql = frontend::decode_query(body)) return on_query(state, *sql);
      break;
    case frontend::kFunctionCall:
      if (auto oid = frontend::decode_function_oid(body)) {
        return on_function_call(state, *oid, message.bytes());
      }
      break;
    case frontend::kDescribe:
      state.upstream.send(message.bytes(), {.expect = Expect::kDescription});
      return make_ready_step(StepResult::kOk);
    case frontend::kFlush:
      state.upstream.flush();
      return make_ready_step(StepResult::kOk);
    case frontend::kSync:
      return on_sync(state);
    case frontend::kTerminate:
      return end_session(state);
    case frontend::kCopyData:
    case frontend::kCopyDone:
    case frontend::kCopyFail:
      // Left over from a COPY that failed.
      return make_ready_step(StepResult::kOk);
    default:
      return end_on_violation(state, "unexpected", message.type());
  }
  return end_on_violation(state, "malformed", message.type());
}

// The server ignores a Query that follows an error in the same batch, so the proxy has to know.
bool must_wait_before(const SessionState& state, char type) {
  return state.trip.cancel_in_flight() || state.upstream.saturated() ||
         (state.upstream.owes() && (type == frontend::kQuery || type == frontend::kFunctionCall));
}

// A tick never ends a session that awaits what may be a commit, and a client could keep it so.
void end_overdue_transaction(SessionState& state) {
  const Limit<Duration>& limit = state.policy().transaction_timeout;
  if (state.policy().enforced() && state.deadlines.transaction.reached(limit, state.now)) {
    state.end(state.report(transaction_timeout(*limit)));
  }
}

void adopt_next_policy(SessionState& state) {
  state.setup.policy = std::exchange(state.next_policy, nullptr);
  state.settings_in_doubt |= state.setup.managed.follow(state.policy());
}

}  // namespace

Task handle_requests(SessionState& state) {
  co_await greet(state);
  while (true) {
    // The statement's clock runs while replies are owed, so they must not sit in the server.
    if (state.inbox.empty()) state.upstream.flush();
    co_await state.until(Wait::kClient);
    if (state.trip.pending()) {
      co_await wait_until_idle(state);
      continue;
    }

    const Message message = state.inbox.pop();
    const char type = message.type();
    if (must_wait_before(state, type)) co_await wait_until_idle(state);
    end_overdue_transaction(state);
    if (state.failed && type != frontend::kSync && type != frontend::kTerminate) continue;
    if (state.next_policy && !state.upstream.owes()) adopt_next_policy(state);
    if (settings_need_refresh(state)) co_await refresh_settings(state);
    if (!state.ended) co_await handle_message(state, message);
  }
}

void relay_copy_data(SessionState& state) {
  Upstream& upstream = state.upstream;
  // A cancel does nothing to a server that is waiting for COPY data.
  if (upstream.copying_in() && state.trip.pending()) {
    upstream.end_copy_in(frontend::copy_fail("pgtether stops this COPY"));
  }
  while (upstream.copying_in() && !state.inbox.empty() && !upstream.outbox().full()) {
    const Message message = state.inbox.pop();
    switch (message.type()) {
      case frontend::kCopyData:
        upstream.outbox().append(message.bytes());
        break;
      case frontend::kCopyDone:
      case frontend::kCopyFail:
        upstream.end_copy_in(message.bytes());
        break;
      case frontend::kFlush:
      case frontend::kSync:
        // As the server does, since a client cannot know beforehand that its statement is a COPY.
        break;
      default:
        state.end(Diagnostic::fatal(
            "08P01", fmt::format("pgtether: unexpected message '{}' during COPY from stdin",
                                 message.type())));
        return;
    }
  }
}

}  // namespace pgtether::session
