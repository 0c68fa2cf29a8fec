#include "proxy/session/session.h"

#include <chrono>
#include <utility>

#include "proxy/session/dispatch.h"
#include "proxy/session/intervention.h"
#include "proxy/session/reset.h"
#include "proxy/session/writes/write_state.h"

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;
using std::chrono::milliseconds;

// How long a backend may carry on after a trip before its connection is closed. A commit gets
// longer, because closing loses its outcome.
constexpr milliseconds kTripGrace{2'000};
constexpr milliseconds kCommitGrace{5'000};
// How long statements that a client sent just ahead of its Terminate may run once it has gone.
constexpr milliseconds kParting{250};
constexpr milliseconds kResetTime{5'000};

}  // namespace

Session::Session(Setup setup, Account& account, Observer& observer, WriteServices& write_services,
                 Instant now)
    : state_(std::move(setup), account, observer, write_services, now),
      replies_(state_),
      requests_(handle_requests(state_)) {
  wind_clocks();
}

Session::~Session() { state_.release_slot(); }

void Session::on_client_bytes(std::string_view bytes, Instant now) {
  state_.now = now;
  if (auto fault = state_.inbox.receive(bytes)) {
    const auto* violation = std::get_if<Violation>(&*fault);
    terminate(violation != nullptr ? state_.report(*violation) : std::get<Diagnostic>(*fault));
  }
  advance(now);
}

void Session::on_server_bytes(std::string_view bytes, Instant now) {
  state_.now = now;
  replies_.receive(bytes);
  advance(now);
}

void Session::on_client_closed(Instant now) {
  state_.now = now;
  const bool resting = state_.waits_for(Wait::kClient) && state_.quiet() && state_.inbox.empty();
  if (resting) state_.inbox.push(frontend::terminate());
  if (state_.inbox.last_is(frontend::kTerminate)) {
    leave_by_ = now + kParting;
  } else if (state_.leaving) {
    leave_by_ = now;
  } else {
    state_.end();
  }
  advance(now);
}

void Session::on_server_closed() {
  server_closed_ = true;
  terminate(Diagnostic::fatal("08006", "pgtether: the server closed the connection unexpectedly"));
}

void Session::send_aside(std::string_view sql) {
  state_.registry.forget_unnamed();
  state_.upstream.send_unnamed(sql, make_internal_request(Origin::kAside));
}

void Session::take_leave() {
  state_.tracker.close_all();
  state_.inbox.push(frontend::terminate());
}

void Session::terminate(Diagnostic reason) {
  if (commit_in_flight() || state_.has_unreported_commit) {
    reason = Diagnostic::fatal(
        "08007", std::string(reason.message()) + "; the transaction may or may not have committed");
  }
  state_.end(std::move(reason));
}

void Session::on_client_cancel(Instant now) { cancel(query_canceled(), now); }

void Session::kill_statement(Instant now) { cancel(statement_killed(), now); }

void Session::cancel(Violation cause, Instant now) {
  state_.now = now;
  const bool at_work = state_.upstream.owes() || state_.waits_for(Wait::kAccount) ||
                       state_.waits_for(Wait::kRemoteQuery);
  if (at_work && !state_.failed && !state_.housekeeping) state_.raise(std::move(cause));
  advance(now);
}

void Session::on_cancel_done(Instant now) {
  state_.trip.end_cancel();
  advance(now);
}

void Session::on_remote_result(InternalResult result, Instant now) {
  state_.remote_result = std::make_unique<InternalResult>(std::move(result));
  advance(now);
}

void Session::on_progress(Instant now) {
  state_.may_retry_claim = true;
  advance(now);
}

void Session::on_tick(Instant now) {
  state_.now = now;
  if (leave_by_ && now >= *leave_by_ + (state_.leaving ? kResetTime : milliseconds{})) state_.end();
  if (!state_.ended) check_deadlines();
  if (!state_.ended) check_trip_grace();
  on_progress(now);
  if (idle()) state_.shrink();
}

void Session::advance(Instant now) {
  state_.now = now;
  charge_account();
  if (state_.ended) return;
  relay_copy_data(state_);
  state_.resume();
  if (state_.waits_for(Wait::kClient) && !state_.upstream.owes()) state_.rest();
  wind_clocks();
}

void Session::charge_account() {
  const Tally delivered = replies_.counter().delivered();
  const Tally charged = std::exchange(charged_, delivered);
  const auto time = uncharged_time_.elapsed(state_.now);
  uncharged_time_.stop();
  if (state_.policy().quotas.empty()) return;

  const Allowance allowance =
      state_.account.charge({Rows{delivered.rows.value - charged.rows.value},
                             Bytes{delivered.bytes.value - charged.bytes.value},
                             std::chrono::duration_cast<std::chrono::microseconds>(time)});
  // COMMIT and ROLLBACK hold no slot, and no quota stops them.
  if (!state_.holds_slot || !state_.policy().enforced()) return;
  state_.allowance = allowance;
  replies_.counter().cap(allowance);
  const bool out_of_time = allowance.time && allowance.time->count() <= 0;
  if (out_of_time && state_.upstream.owes_result() && !state_.upstream.awaited().final &&
      !state_.failed && !state_.trip.pending()) {
    state_.raise(state_.account.exhausted(Resource::kTime));
  }
}

void Session::wind_clocks() {
  const Upstream& upstream = state_.upstream;
  Deadlines& deadlines = state_.deadlines;
  const bool clients_turn = state_.waits_for(Wait::kClient) && !upstream.owes();

  if (upstream.owes()) deadlines.statement.start(state_.now);
  if (clients_turn) deadlines.statement.stop();
  deadlines.idle_in_transaction.run_while(clients_turn && upstream.in_transaction(), state_.now);
  deadlines.transaction.run_while(upstream.in_transaction(), state_.now);
  uncharged_time_.run_while(upstream.owes() && !state_.housekeeping, state_.now);
}

void Session::check_deadlines() {
  const Policy& policy = state_.policy();
  Deadlines& deadlines = state_.deadlines;

  // A trip that finds nothing to fail lapses, so a deadline that is enforced has to strike again.
  const auto strikes = [&](Stopwatch& clock, const Limit<Duration>& limit) {
    return policy.enforced() ? clock.reached(limit, state_.now) : clock.expires(limit, state_.now);
  };
  if (strikes(deadlines.transaction, policy.transaction_timeout)) {
    const Violation timeout = transaction_timeout(*policy.transaction_timeout);
    if (commit_in_flight()) {
      state_.raise(timeout);
    } else if (state_.enforces(timeout)) {
      state_.end(state_.report(timeout));
      return;
    }
  }
  if (strikes(deadlines.idle_in_transaction, policy.idle_in_transaction_timeout)) {
    const Violation timeout = idle_in_transaction_timeout(*policy.idle_in_transaction_timeout);
    if (state_.enforces(timeout)) {
      state_.end(state_.report(timeout));
      return;
    }
  }
  if (state_.upstream.owes() && strikes(deadlines.statement, policy.statement_timeout)) {
    state_.raise(statement_timeout(*policy.statement_timeout));
  }
}

// Cancels have not stopped the backend, or the client is not taking the rest of a row.
void Session::check_trip_grace() {
  const Trip& trip = state_.trip;
  const bool waiting = trip.pending() || trip.cancel_in_flight();
  const bool committing = state_.upstream.owes() && commit_in_flight();
  if (!waiting || state_.now - trip.since() < (committing ? kCommitGrace : kTripGrace)) return;
  if (trip.pending() && state_.upstream.owes()) {
    terminate(state_.report(trip.violation()));
  } else {
    terminate(Diagnostic::fatal("08006", "pgtether: the server did not answer a cancel request"));
  }
}

bool Session::commit_in_flight() const {
  const Upstream& upstream = state_.upstream;
  // The server's answer to a commit is passed on only once no cancel is in flight.
  const bool final = upstream.owes() ? upstream.owes_final() : state_.trip.cancel_in_flight();
  return final && !state_.failed && !state_.housekeeping &&
         state_.trip.stage() < Trip::Stage::kBiting;
}

bool Session::take_cancel() {
  const Upstream& upstream = state_.upstream;
  if (state_.ended || !state_.trip.pending() || !upstream.owes()) return false;
  if (state_.trip.stage() == Trip::Stage::kPast && !upstream.owes_result()) return false;
  // A cancel that landed on housekeeping would be an error for a statement that has ended.
  if (state_.housekeeping && upstream.awaited().final) return false;
  if (state_.setup.client_key) return state_.trip.begin_cancel(state_.now);
  // Without a key, closing is the only way to stop the backend.
  if (!commit_in_flight()) state_.end(state_.report(state_.trip.violation()));
  return false;
}

bool Session::wants_server_bytes() const {
  // After a trip the server is drained past a client that has stopped reading. That needs room only
  // for the rest of the row that it stopped in.
  const Bytes room = state_.trip.pending() ? megabytes(1) : kilobytes(16);
  return state_.to_client.size() < room.value;
}

bool Session::output_can_wait() const {
  const Upstream& upstream = state_.upstream;
  return !state_.ended && upstream.owes() && upstream.awaited().expect == Expect::kReady &&
         state_.to_client.size() < kilobytes(8).value;
}

bool Session::idle() const {
  return state_.waits_for(Wait::kClient) && state_.quiet() && !state_.upstream.in_transaction() &&
         state_.inbox.empty();
}

std::optional<Instant::duration> Session::in_transaction_for(Instant now) const {
  if (!state_.upstream.in_block()) return std::nullopt;
  return state_.deadlines.transaction.elapsed(now);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it modifies the state through a pointer.
WriteEffect Session::take_recent_effect() {
  return state_.writes ? state_.writes->account.take_recent_effect() : WriteEffect();
}

bool Session::may_have_deferred_triggers() const {
  return state_.writes && state_.writes->probe.may_have_deferred_triggers();
}

bool Session::reusable() const {
  return state_.leaving && is_as_new(state_) && state_.quiet() && replies_.between_messages() &&
         !server_closed_;
}

}  // namespace pgtether::session
