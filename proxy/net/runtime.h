#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "config/config.h"
#include "protocol/passwords.h"
#include "proxy/net/pool.h"
#include "proxy/net/tls.h"
#include "proxy/session/login/own_login.h"

namespace pgtether::net {

enum class Support : std::uint8_t { kUnknown, kYes, kNo };

// All that it takes to reach one profile's server.
struct Route {
  Route(const Config& config, const Profile& to);

  [[nodiscard]] bool may_use_tls() const {
    return profile.tls.mode != SslMode::kDisable && !profile.endpoint.is_unix();
  }
  // Made at the first call, since that takes a millisecond and many servers offer no TLS. Where it
  // can fail, that call has come as the configuration was loaded.
  const absl::StatusOr<TlsContext>& tls() const;

  const Profile profile;
  session::Credentials credentials;
  Pool pool;
  // Whether the server takes client_connection_check_interval.
  std::atomic<Support> connection_check = Support::kUnknown;

 private:
  mutable std::once_flag tls_made_;
  mutable absl::StatusOr<TlsContext> tls_;
};

// A configuration with its certificates loaded. A reload makes a new one. Shared by all workers.
class Runtime {
 public:
  static absl::StatusOr<std::shared_ptr<Runtime>> load(Config config);

  explicit Runtime(Config config) : config_(std::move(config)) {}

  [[nodiscard]] const Config& config() const { return config_; }
  // Null if TLS towards clients is off.
  [[nodiscard]] const TlsContext* client_tls() const { return tls_ ? &*tls_ : nullptr; }
  [[nodiscard]] const auto& routes() const { return routes_; }
  [[nodiscard]] bool has_secrets() const;

  // What checks the secret of `principal`. If that is null, one that looks alike and fits nothing.
  protocol::ScramVerifier verifier(const Principal* principal, const std::string& user);

 private:
  const Config config_;
  std::optional<TlsContext> tls_;
  std::map<std::string, std::shared_ptr<Route>> routes_;

  // Filled as they are needed, since each takes milliseconds to derive.
  std::mutex mutex_;
  std::map<std::string, protocol::ScramVerifier> verifiers_;
};

}  // namespace pgtether::net
