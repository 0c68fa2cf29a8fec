#include "proxy/cli/running.h"

#include <malloc.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <utility>

#include "proxy/cli/commands.h"
#include "proxy/cli/log_sink.h"
#include "proxy/cli/process.h"

namespace pgtether::cli {
namespace {

using net::Server;

void set_log_level(const Config& config) {
  spdlog::set_level(spdlog::level::from_str(config.log_level));
}

void start_logging(const Config& config) {
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("serve", make_log_sink()));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  set_log_level(config);
}

void reload(Server& server, const Loader& load, Config& in_force) {
  auto loaded = load();
  const absl::Status status = loaded.ok() ? server.reload(*loaded) : loaded.status();
  if (!status.ok()) {
    spdlog::error("reload failed, so the old configuration stays: {}",
                  std::string(status.message()));
    return;
  }
  in_force = *std::move(loaded);
  spdlog::info("configuration reloaded");
  set_log_level(in_force);
}

// By default malloc hands the memory of each large reply back to the kernel, and faulting it in
// again takes longer than writing the reply.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(megabytes(1).value));
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(megabytes(4).value));
}

// By a handler, since the first process of a container is spared a signal's default action.
void exit_on_next_stop_signal() {
  const auto exit_now = [](int number) { _exit(128 + number); };
  std::signal(SIGTERM, exit_now);
  std::signal(SIGINT, exit_now);
  const sigset_t signals = signal_set({SIGTERM, SIGINT});
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace

int run_until_signal(const Loader& load, net::ServerOptions options,
                     const std::function<void(Server&)>& on_start) {
  // Blocked before the server's threads start, so that they all leave these to sigwait below.
  const sigset_t signals = signal_set({SIGHUP, SIGTERM, SIGINT});
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  auto in_force = load();
  if (!in_force.ok()) return fail(in_force.status(), kExitUsage);
  start_logging(*in_force);
  raise_open_file_limit();
  keep_freed_memory();
  const auto server = Server::start(*in_force, std::move(options));
  if (!server.ok()) return fail(server.status(), kExitFailure);
  if (on_start) on_start(**server);

  int received = 0;
  while (sigwait(&signals, &received) == 0 && received == SIGHUP) {
    (*server)->reopen_audit_file();
    reload(**server, load, *in_force);
  }
  exit_on_next_stop_signal();
  spdlog::info("stopping; running work has {} to finish", to_string(in_force->drain_timeout));
  (*server)->stop(in_force->drain_timeout);
  return 0;
}

}  // namespace pgtether::cli
