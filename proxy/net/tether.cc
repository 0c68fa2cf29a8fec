#include "proxy/net/tether.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "protocol/frontend.h"
#include "proxy/net/audit_brake.h"
#include "proxy/net/backend_control.h"
#include "proxy/net/log.h"
#include "proxy/net/profile_query.h"
#include "proxy/net/sandbox_runtime.h"
#include "proxy/net/witness.h"
#include "proxy/session/intervention.h"

namespace pgtether::net {
namespace {

protocol::Diagnostic shutting_down() {
  return protocol::Diagnostic::fatal(
      "57P01", "pgtether: terminating connection, because the proxy is shutting down");
}

Task hold([[maybe_unused]] Activity::Token token, Task work) { co_await work; }

}  // namespace

Tether::Tether(Berth berth, session::Setup setup, ClientEnd& client)
    : activity_(berth.worker.commons().activity.begin()),
      berth_(std::move(berth)),
      client_(client),
      witness_(setup.detail == session::Detail::kNothing
                   ? nullptr
                   : std::make_unique<Witness>(berth_, setup.trace_seed)),
      session_(std::move(setup), *berth_.account, *this, *this, now()) {
  berth_.worker.add(berth_.id, *this);
  if (const auto& key = session_.setup().client_key) {
    berth_.worker.commons().cancels.add(CancelDirectory::text_of(*key),
                                        {&berth_.worker, berth_.id});
  }
}

Tether::~Tether() {
  Commons& commons = berth_.worker.commons();
  // So that a statement that is abandoned here still gets its record.
  if (witness_) session_.terminate(shutting_down());
  commons.scoreboard.add_session(session_.statements(), session_.delivered());
  if (const auto& key = session_.setup().client_key) {
    commons.cancels.remove(CancelDirectory::text_of(*key));
  }
  berth_.worker.remove(berth_.id);
}

void Tether::start() {
  const std::string early = std::exchange(berth_.link.peer.input, {});
  session_.on_server_bytes(early, now());
  review();
}

void Tether::on_client_bytes(std::string_view bytes) {
  session_.on_client_bytes(bytes, now());
  pump();
}

void Tether::on_client_closed() {
  session_.on_client_closed(now());
  pump();
}

void Tether::on_client_cancel() {
  session_.on_client_cancel(now());
  pump();
}

void Tether::on_progress() {
  session_.on_progress(now());
  pump();
}

void Tether::on_tick() {
  awaiting_tick_ = false;
  output_is_due_ = true;
  session_.on_tick(now());
  pump();
}

void Tether::review() {
  if (finished_) return;
  follow_grant();
  session_.set_paused(berth_.worker.commons().pauses.covers(berth_.grant.holder().principal));
  if (berth_.worker.phase() == Worker::Phase::kStopping) session_.terminate(shutting_down());
  pump();
}

void Tether::kill_statement() {
  session_.kill_statement(now());
  pump();
}

void Tether::kill() {
  session_.terminate(session::session_killed());
  pump();
}

void Tether::follow_grant() {
  const std::shared_ptr<Runtime> runtime = runtime_for(berth_.grant, berth_.worker.runtime());
  const bool reloaded = berth_.grant.runtime() != runtime;
  Grant next = reloaded ? Grant(runtime, berth_.grant.visitor()) : berth_.grant;
  if (Refusal refusal = berth_.grant.revoked_by(next)) {
    spdlog::info("ending a session of {}: {}", printable(berth_.grant.holder().principal),
                 printable(refusal->message()));
    session_.terminate(*std::move(refusal));
    return;
  }
  if (reloaded) {
    berth_.grant = std::move(next);
    berth_.account->update(berth_.grant.holder());
    session_.set_policy(berth_.grant.holder().policy);
  }

  const Principal* principal = berth_.grant.principal();
  if (principal == nullptr || !principal->expires) return;
  // The wall clock can be set, and runs on while the machine sleeps, so it is read again.
  constexpr Instant::duration kRecheck = std::chrono::minutes(1);
  if (!expiry_) expiry_ = std::make_unique<Timer>(berth_.worker.loop());
  expiry_->start(std::min(*principal->expires - std::chrono::system_clock::now(), kRecheck),
                 [this] { review(); });
}

void Tether::on_violation(const Violation& violation, const Policy& /*policy*/,
                          std::string_view trace_id) {
  Holder holder = berth_.grant.holder();
  holder.policy = session_.setup().policy;
  record_violation(berth_.worker, berth_.grant.principal(), holder, violation, trace_id);
  client_.on_violation(violation, trace_id);
}

void Tether::on_statement(const session::StatementText& text, session::StatementReport&& report,
                          const Policy& policy) {
  witness_->on_statement(text, std::move(report), policy, session_.last_event());
  if (Refusal refusal = check_audit_room(berth_.worker.commons())) {
    // Later, because the session is calling.
    berth_.worker.visit(berth_.id, [reason = *std::move(refusal)](Tether& self) {
      self.session_.terminate(reason);
      self.pump();
    });
  }
}

void Tether::on_transaction(const session::TransactionReport& report, const Policy& policy) {
  witness_->on_transaction(report, policy);
}

std::shared_ptr<WriteHistory> Tether::get_write_history() {
  return berth_.worker.commons().write_histories.get_history(berth_.grant.holder().principal,
                                                             now());
}

bool Tether::start_remote_query(std::string database, std::string sql) {
  // A pooler would keep its server connection to that database open.
  if (!has_direct_credentials()) return false;
  remote_query_.reset();
  remote_query_.emplace(
      run_remote_query(std::move(database), std::move(sql), ++remote_query_count_));
  return true;
}

Task Tether::run_remote_query(std::string database, std::string sql, std::uint32_t query_number) {
  constexpr Duration kTimeout = std::chrono::seconds(20);

  Loop& loop = berth_.worker.loop();
  session::InternalResult result;
  const absl::Status status =
      co_await within(loop, kTimeout,
                      run_profile_query(loop, *berth_.route, berth_.link.backend,
                                        std::move(database), std::move(sql), result.rows));
  if (!status.ok()) {
    spdlog::warn("cannot count the rows of a database: {}",
                 printable(std::string(status.message())));
    result.error = protocol::Diagnostic::error("08006", std::string(status.message()));
  }
  // Later, because the session's next query replaces this coroutine.
  berth_.worker.visit(berth_.id, [result, query_number](Tether& self) {
    if (query_number != self.remote_query_count_) return;
    self.session_.on_remote_result(result, now());
    self.pump();
  });
}

bool Tether::has_direct_credentials() const {
  return berth_.grant.has_secret() &&
         berth_.grant.config().upstream_pooling == UpstreamPooling::kNone;
}

void Tether::on_connection_check_tried(bool supported) {
  berth_.route->connection_check = supported ? Support::kYes : Support::kNo;
}

void Tether::read_server() {
  const std::span<char> buffer = berth_.worker.buffer();
  Stream& server = berth_.link.peer.stream;
  const Transfer transfer = server.read(buffer);
  if (transfer.closed) {
    session_.on_server_closed();
  } else {
    session_.on_server_bytes({buffer.data(), transfer.size}, now());
    server.socket().put_off_reading(
        gathering_.after_read(transfer.size, session_.results_owed(), berth_.worker.is_busy()));
  }
  pump();
}

// Carries out what the session wants after an event.
void Tether::pump() {
  pump_again_ = true;
  // The client's end may answer from within deliver().
  if (finished_ || std::exchange(pumping_, true)) return;
  while (std::exchange(pump_again_, false)) {
    if (session_.take_cancel()) cancel_.emplace(cancel());
    const bool was_backlogged = session_.backlogged();
    write_server();
    const bool due = std::exchange(output_is_due_, false) || !session_.output_can_wait();
    if (due && !session_.to_client().empty()) client_.deliver(session_.to_client());
    session_.to_client().keep();
    if (was_backlogged && !session_.backlogged()) on_progress();

    if (berth_.worker.phase() == Worker::Phase::kDraining && session_.idle() &&
        client_.rests_when_idle()) {
      session_.terminate(shutting_down());
    }
  }
  pumping_ = false;
  if (session_.ended()) {
    finish();
  } else {
    wait_for_more();
  }
}

void Tether::write_server() {
  session::Outbox& output = session_.to_server();
  if (output.empty() || session_.ended()) return;
  Stream& server = berth_.link.peer.stream;
  // A failure is left for the reading side to find, behind whatever the server said last.
  if (!server.write(output)) output.consume(output.size());
  if (!output.empty()) server.when(Ready::kToWrite, [this] { pump(); });
}

Task Tether::cancel() {
  const absl::Status status =
      co_await cancel_backend(berth_.worker.loop(), *berth_.route, berth_.link.backend);
  if (!status.ok()) spdlog::warn("cannot send a cancel: {}", std::string(status.message()));
  // Later, because the next cancel replaces this coroutine.
  berth_.worker.visit(berth_.id, [](Tether& self) {
    self.session_.on_cancel_done(now());
    self.pump();
  });
}

void Tether::wait_for_more() {
  if (session_.wants_server_bytes()) {
    berth_.link.peer.stream.when(Ready::kToRead, [this] { read_server(); });
  }
  if (session_.wants_client_bytes()) client_.invite();
  if (session_.needs_ticks() && !std::exchange(awaiting_tick_, true)) {
    berth_.worker.request_tick(berth_.id);
  }
}

void Tether::finish() {
  finished_ = true;
  cancel_.reset();
  remote_query_.reset();
  dispose_of_link();
  client_.on_ended();
}

void Tether::dispose_of_link() {
  ServerLink link = std::move(berth_.link);
  link.peer.stream.socket().forget_callbacks();
  if (session_.reusable()) {
    const session::Setup& setup = session_.setup();
    berth_.route->pool.put(std::move(*berth_.pool_key), {std::move(link), setup.managed,
                                                         setup.parameters, setup.counter_baseline});
  } else if (session_.abandoned_work()) {
    // Behind a pooler the process id is made up.
    const bool may_terminate = has_direct_credentials();
    berth_.worker.spawn(hold(activity_, stop_backend(berth_.worker.loop(), berth_.route,
                                                     std::move(link), may_terminate)));
  } else if (session::Outbox& output = session_.to_server(); output.empty()) {
    output.append(protocol::frontend::terminate());
    link.peer.stream.write(output);
  }
}

}  // namespace pgtether::net
