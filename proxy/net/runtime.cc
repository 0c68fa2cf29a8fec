#include "proxy/net/runtime.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "proxy/net/random.h"

namespace pgtether::net {
namespace {

// The same at every login, so that it does not show whether the user exists.
protocol::ScramSalt salt_for(const std::string& user) {
  constexpr std::size_t kSaltSize = 16;
  static const std::string kSeed = random_bytes(kSaltSize);
  return {protocol::hmac_sha256(kSeed, user).substr(0, kSaltSize)};
}

absl::Status blame(std::string_view part, const absl::Status& status) {
  return {status.code(), fmt::format("{}: {}", part, std::string(status.message()))};
}

}  // namespace

Route::Route(const Config& config, const Profile& to)
    : profile(to),
      credentials(to.user, to.password),
      pool(config.pool_size, config.pool_idle_timeout) {}

const absl::StatusOr<TlsContext>& Route::tls() const {
  std::call_once(tls_made_, [this] { tls_ = TlsContext::towards_server(profile); });
  return tls_;
}

absl::StatusOr<std::shared_ptr<Runtime>> Runtime::load(Config config) {
  auto runtime = std::make_shared<Runtime>(std::move(config));
  const Config& loaded = runtime->config_;
  if (!loaded.tls.cert.empty()) {
    auto context = TlsContext::towards_clients(loaded.tls);
    if (!context.ok()) return blame("tls", context.status());
    runtime->tls_ = *std::move(context);
  }
  for (const Profile& profile : loaded.profiles) {
    const auto route = runtime->routes_[profile.name] = std::make_shared<Route>(loaded, profile);
    if (route->may_use_tls() && uses_certificates(profile.tls) && !route->tls().ok()) {
      return blame("profile " + profile.name, route->tls().status());
    }
  }
  return runtime;
}

bool Runtime::has_secrets() const {
  return std::ranges::any_of(config_.principals,
                             [](const Principal& principal) { return !principal.secret.empty(); });
}

protocol::ScramVerifier Runtime::verifier(const Principal* principal, const std::string& user) {
  constexpr std::size_t kKeySize = 32;
  if (principal == nullptr) return {salt_for(user), random_bytes(kKeySize), random_bytes(kKeySize)};

  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = verifiers_.try_emplace(principal->name);
  if (is_new) {
    auto stored = protocol::ScramVerifier::parse(principal->secret);
    entry->second = stored ? *std::move(stored)
                           : protocol::ScramVerifier::derive(principal->secret, salt_for(user));
  }
  return entry->second;
}

}  // namespace pgtether::net
