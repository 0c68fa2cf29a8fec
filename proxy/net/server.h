#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "config/config.h"
#include "proxy/net/http_handler.h"

namespace pgtether::net {

class Worker;

struct ServerOptions {
  // No client may log in with credentials of its own.
  bool secrets_only = false;
  // Makes what answers /mcp on the `http` address. It lives on the first worker.
  std::function<std::unique_ptr<HttpHandler>(Worker&)> make_http_handler;
};

// Of the sessions that have ended.
struct Totals {
  std::uint64_t connections = 0;
  std::uint64_t statements = 0;
  Rows rows;
  Bytes bytes;
  // By code.
  std::map<std::string, std::uint64_t> trips;
};

// The running proxy. It has threads of its own, and is steered from one other.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> start(Config config, ServerOptions options);
  virtual ~Server() = default;

  [[nodiscard]] virtual std::vector<Endpoint> endpoints() const = 0;
  [[nodiscard]] virtual Totals totals() const = 0;

  // Runs a coroutine on the first worker, until it ends or the server stops.
  virtual void spawn(std::function<session::Task(Worker&)> start) = 0;
  // Changes nothing if it fails.
  virtual absl::Status reload(Config config) = 0;
  // For rotation. A failure is logged, and the old file stays.
  virtual void reopen_audit_file() = 0;
  // Stops accepting, lets open transactions go on for `drain`, and then ends them.
  virtual void stop(Duration drain) = 0;
};

}  // namespace pgtether::net
