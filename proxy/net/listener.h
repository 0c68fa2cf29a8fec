#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "config/config.h"
#include "proxy/net/descriptor.h"
#include "proxy/net/lobby.h"
#include "proxy/net/loop.h"

namespace pgtether::net {

// Accepts connections on every address that one entry of `listen` stands for, until destroyed.
class Listener {
 public:
  using Handler = std::function<void(Descriptor)>;

  // Looks a host name up before it returns. While `lobby` has no room, connections wait in the
  // kernel's queue.
  static absl::StatusOr<std::unique_ptr<Listener>> open(Loop& loop, const Endpoint& endpoint,
                                                        Lobby& lobby, Handler handler);
  Listener(Loop& loop, Lobby& lobby, Handler handler)
      : loop_(loop), lobby_(lobby), handler_(std::move(handler)) {}
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // With the addresses and the port that it got.
  [[nodiscard]] const std::vector<Endpoint>& endpoints() const { return endpoints_; }

 private:
  class Acceptor;

  std::error_code listen_on_file(const Endpoint& endpoint);
  std::error_code listen_on_host(Endpoint endpoint);

  Loop& loop_;
  Lobby& lobby_;
  Handler handler_;
  std::vector<std::shared_ptr<Acceptor>> acceptors_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace pgtether::net
