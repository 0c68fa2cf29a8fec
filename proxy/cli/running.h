#pragma once

#include <absl/status/statusor.h>

#include <functional>

#include "proxy/net/server.h"

namespace pgtether::cli {

using Loader = std::function<absl::StatusOr<Config>()>;

// Runs a server with its log on the standard error, reloads it on SIGHUP, and stops it on SIGTERM
// or SIGINT. Returns the exit status.
int run_until_signal(const Loader& load, net::ServerOptions options,
                     const std::function<void(net::Server&)>& on_start = nullptr);

}  // namespace pgtether::cli
