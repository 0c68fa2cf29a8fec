#include <unistd.h>

#include <csignal>

#include "proxy/cli/commands.h"
#include "proxy/cli/running.h"
#include "proxy/mcp/transports.h"

namespace pgtether::cli {

int mcp(const Request& request) {
  const auto load = [&] {
    absl::StatusOr<Config> config = load_for_one_principal(request);
    // Once the client has gone, nobody is left to finish the work for.
    if (config.ok()) config->drain_timeout = Duration::zero();
    return config;
  };
  return run_until_signal(load, {}, [](net::Server& server) {
    server.spawn([](net::Worker& worker) {
      return mcp::serve_stdio(worker, [] { kill(getpid(), SIGTERM); });
    });
  });
}

}  // namespace pgtether::cli
