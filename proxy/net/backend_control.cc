#include "proxy/net/backend_control.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <utility>

#include "protocol/startup.h"
#include "proxy/net/dial.h"
#include "proxy/net/log.h"
#include "proxy/net/profile_query.h"

namespace pgtether::net {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstCancelTime{250};
constexpr milliseconds kTimeToExit{1'000};
constexpr milliseconds kTimeToTerminate{3'000};

// The server ignores a cancel that comes between two messages, and more may have been sent.
Task keep_cancelling(Loop& loop, const Route& route, const Backend& backend) {
  constexpr milliseconds kPause{200};
  while (true) {
    co_await sleep(loop, kPause);
    [[maybe_unused]] const absl::Status sent = co_await cancel_backend(loop, route, backend);
  }
}

// A process id can pass to another backend, but that one would be younger.
std::string terminate_sql(const Backend& backend) {
  return fmt::format(
      "SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity WHERE pid = {} "
      "AND usename = session_user AND backend_start <= pg_catalog.clock_timestamp() - interval "
      "'{} ms'",
      backend.key->pid, std::chrono::floor<milliseconds>(now() - backend.logged_in).count());
}

Async<absl::Status> terminate_backend(Loop& loop, Route& route, const Backend& backend) {
  session::InternalRows rows;
  co_return co_await run_profile_query(loop, route, backend, route.profile.database,
                                       terminate_sql(backend), rows);
}

}  // namespace

Async<absl::Status> cancel_backend(Loop& loop, const Route& route, Backend backend) {
  const protocol::CancelRequest request{*backend.key};
  const Encryption encryption = backend.uses_tls ? Encryption::kRequired : Encryption::kNone;
  ServerLink link{.backend = std::move(backend)};
  absl::Status status = co_await dial(loop, route, encryption, link);
  if (status.ok()) status = co_await link.peer.send(encode(request));
  if (status.ok()) status = co_await link.peer.drain();
  co_return status;
}

Task stop_backend(Loop& loop, std::shared_ptr<Route> route, ServerLink link, bool may_terminate) {
  const Backend& backend = link.backend;
  if (!backend.key) co_return;
  // Before hanging up, because a pooler forgets the key of a client that has gone.
  absl::Status status =
      co_await within(loop, kFirstCancelTime, cancel_backend(loop, *route, backend));
  link.peer.stream.shut_down_sending();
  {
    const Task cancels = keep_cancelling(loop, *route, backend);
    status = co_await within(loop, kTimeToExit, link.peer.drain());
  }
  if (status.ok()) co_return;

  link.peer = {};
  if (may_terminate) {
    status = co_await within(loop, kTimeToTerminate, terminate_backend(loop, *route, backend));
  }
  if (status.ok()) {
    spdlog::warn("terminated backend {}, which outlasted cancel and close", backend.key->pid);
  } else {
    spdlog::error("backend {} may still be running after cancel and close: {}", backend.key->pid,
                  may_terminate ? printable(std::string(status.message()))
                                : "only that of a principal with a secret can be terminated");
  }
}

}  // namespace pgtether::net
