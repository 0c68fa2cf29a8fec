#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rules/policy.h"
#include "rules/units.h"

namespace pgtether {

// A TCP host and port, or a Unix socket.
struct Endpoint {
  // A name or an address, without brackets. "*" is every address of this machine.
  std::string host;
  std::uint16_t port = 0;
  // The socket file itself, such as /run/postgresql/.s.PGSQL.5432. Empty for TCP.
  std::string socket_path;

  [[nodiscard]] bool is_unix() const { return !socket_path.empty(); }
  friend bool operator==(const Endpoint&, const Endpoint&) = default;
};

std::string to_string(const Endpoint& endpoint);

enum class SslMode : std::uint8_t { kDisable, kAllow, kPrefer, kRequire, kVerifyCa, kVerifyFull };

struct UpstreamTls {
  SslMode mode = SslMode::kPrefer;
  // Paths, empty when not given. The root may also be "system".
  std::string root_cert;
  std::string cert;
  std::string key;
  bool sni = true;
  bool require_channel_binding = false;
};

using Settings = std::vector<std::pair<std::string, std::string>>;

// A database server, and the credentials that principals with a secret use there.
struct Profile {
  std::string name;
  Endpoint endpoint;
  UpstreamTls tls;
  Duration connect_timeout = std::chrono::seconds(10);
  std::string user;
  std::string password;
  std::string database;
  // The connection string's `options`, in the start-up packet's syntax.
  std::string options;
  // Further databases that the credentials may reach, as patterns with * and ?.
  std::vector<std::string> databases;
};

// IPv4 addresses are held as IPv4-mapped IPv6 addresses.
using IpAddress = std::array<std::uint8_t, 16>;

struct Network {
  IpAddress address{};
  unsigned prefix_bits = 0;
};

// Each list that is not empty must have an entry that fits.
struct Match {
  std::vector<std::string> users;
  std::vector<std::string> databases;
  std::vector<Network> addresses;
};

struct Principal {
  std::string name;
  Match match;
  // A password, or a stored verifier that begins "SCRAM-SHA-256$". Empty for a principal that logs
  // in to PostgreSQL itself.
  std::string secret;
  // Its named policy, with `pinned_settings` filled in.
  std::shared_ptr<const Policy> policy;
  std::string tenant;
  // The profiles that it may use. Empty allows all.
  std::vector<std::string> profiles;
  std::string role;
  Settings settings;
  std::optional<std::chrono::system_clock::time_point> expires;
};

struct ListenerTls {
  // Whether a TCP client is refused without it.
  [[nodiscard]] bool required() const { return require || !client_ca.empty(); }

  // Paths. TLS towards clients is off while `cert` is empty.
  std::string cert;
  std::string key;
  std::string client_ca;
  bool require = false;
};

enum class UpstreamPooling : std::uint8_t { kNone, kSession };

struct ApprovedOperation;
struct ExportLink;
struct Sandboxes;

// Everything that flags, variables and the file say, checked. Immutable once loaded.
struct Config {
  std::vector<Endpoint> listen = {{.host = "127.0.0.1", .port = 6433}};
  ListenerTls tls;
  bool allow_unchallenged = false;
  UpstreamPooling upstream_pooling = UpstreamPooling::kNone;
  Bytes max_message_size = megabytes(128);
  Duration login_timeout = std::chrono::seconds(30);
  Duration drain_timeout = std::chrono::seconds(10);
  // Idle server connections kept per principal, and for how long.
  unsigned pool_size = 16;
  Duration pool_idle_timeout = std::chrono::seconds(60);
  unsigned workers = 1;
  std::string log_level = "info";
  // A SQLite file or a redis:// URL.
  std::string state;
  // Names this deployment in MCP's evidence.
  std::string environment = "default";
  // Where the settings came from, in words.
  std::string source;

  std::optional<Endpoint> http;
  // Patterns for the names that HTTP clients may know this machine by.
  std::vector<std::string> http_hosts;
  // Requests a second, for each principal.
  std::uint64_t http_rate_limit = 2'000;
  Bytes total_spool = megabytes(512);
  // Empty, no one may watch or stop sessions.
  std::string admin_token;

  // A path. Empty, no audit trail is kept.
  std::string audit;
  bool audit_literals = false;

  std::vector<std::shared_ptr<const ApprovedOperation>> operations;
  std::vector<std::shared_ptr<const ExportLink>> exports;
  // Null unless configured.
  std::shared_ptr<const Sandboxes> sandboxes;

  // In the file's order.
  std::vector<Profile> profiles;
  std::vector<Principal> principals;
  // Always holds "default".
  std::map<std::string, std::shared_ptr<const Policy>, std::less<>> policies;
};

}  // namespace pgtether
