#include "config/profile.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "config/connection_string.h"
#include "config/formats.h"
#include "config/keys.h"
#include "config/password_file.h"
#include "config/wording.h"

namespace pgtether::config {
namespace {

constexpr auto kUsed = std::to_array<std::string_view>(
    {"host", "hostaddr", "port", "user", "password", "passfile", "dbname", "options", "schema",
     "search_path", "connect_timeout", "channel_binding", "sslmode", "sslrootcert", "sslcert",
     "sslkey", "sslsni"});

// These tune the client's own driver or pool, and say nothing about where or how safely to connect.
constexpr auto kIgnored = std::to_array<std::string_view>({
    // libpq
    "application_name",
    "fallback_application_name",
    "client_encoding",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
    "target_session_attrs",
    "load_balance_hosts",
    "sslcompression",
    "sslnegotiation",
    "gssencmode",
    "gsslib",
    "krbsrvname",
    "min_protocol_version",
    "max_protocol_version",
    // Prisma and Supabase
    "connection_limit",
    "pool_timeout",
    "socket_timeout",
    "pgbouncer",
    "statement_cache_size",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "supa",
    // SQLAlchemy, asyncpg, Rails, node-postgres and pgx
    "prepared_statement_cache_size",
    "async_fallback",
    "charset",
    "encoding",
    "pool",
    "pool_size",
    "timeout",
    "prepared_statements",
    "reconnect",
    "uselibpqcompat",
    "pool_max_conns",
    "pool_min_conns",
    "default_query_exec_mode",
    "statement_cache_capacity",
});

// To ignore one of these would be to connect elsewhere, or with fewer checks, than was asked.
constexpr auto kUnsupported = std::to_array<std::string_view>(
    {"service", "replication", "requirepeer", "require_auth", "sslcrl", "sslcrldir", "sslpassword",
     "sslidentity", "sslfactory", "ssl_min_protocol_version", "ssl_max_protocol_version"});

constexpr auto kChannelBindingNames =
    std::to_array<std::string_view>({"disable", "prefer", "require"});

bool among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

void check_names(const ConnectionParameters& parameters, const Value& url) {
  const std::vector<std::string> used(kUsed.begin(), kUsed.end());
  for (const auto& [name, value] : parameters) {
    if (among(kUnsupported, name) || (name == "gssencmode" && value == "require")) {
      url.fail(fmt::format("the parameter {} is not supported", name));
    }
    // JDBC has some eighty tuning parameters, all in camel case.
    const bool tunes_jdbc = std::ranges::any_of(name, absl::ascii_isupper) &&
                            !among(kUsed, absl::AsciiStrToLower(name));
    if (among(kUsed, name) || among(kIgnored, name) || tunes_jdbc) continue;
    url.fail(fmt::format("unknown parameter {}; {}", quote(name), suggest(name, used)));
  }
}

// One parameter as a Value of its own, so that the formats can read it and errors name it.
std::optional<Value> parameter(const ConnectionParameters& parameters, const char* name,
                               const Value& url) {
  if (!parameters.contains(name)) return std::nullopt;
  Value value{.kind = Value::Kind::kText, .origin = url.origin, .raw = parameters.at(name)};
  if (url.origin.is_file()) {
    value.key = fmt::format("{}: {}", url.key, name);
  } else {
    value.origin.source = fmt::format("{}: {}", url.origin.source, name);
  }
  return value;
}

UpstreamTls read_tls(const ConnectionParameters& parameters, const Value& url) {
  const std::string root = value_of(parameters, "sslrootcert");
  UpstreamTls tls{.root_cert = root == "system" ? root : url.locate(root),
                  .cert = url.locate(value_of(parameters, "sslcert")),
                  .key = url.locate(value_of(parameters, "sslkey"))};
  if (const auto mode = parameter(parameters, "sslmode", url)) {
    tls.mode = format::Choice<SslMode, kSslModeNames>::read(*mode);
  } else if (root == "system") {
    tls.mode = SslMode::kVerifyFull;
  }
  // As in libpq, a root certificate is not given in vain.
  if (tls.mode == SslMode::kRequire && !root.empty()) tls.mode = SslMode::kVerifyCa;

  if (const auto sni = parameter(parameters, "sslsni", url)) tls.sni = format::Switch::read(*sni);
  if (const auto binding = parameter(parameters, "channel_binding", url)) {
    tls.require_channel_binding =
        kChannelBindingNames.at(format::read_choice(*binding, kChannelBindingNames)) == "require";
  }
  if (tls.cert.empty() != tls.key.empty()) {
    url.fail("sslcert and sslkey go together; the server's own certificate goes in sslrootcert");
  }
  if (root == "system" && tls.mode != SslMode::kVerifyFull) {
    url.fail(
        "sslrootcert=system needs sslmode=verify-full, since anyone can get such a certificate");
  }
  if (tls.mode == SslMode::kVerifyFull && parameters.contains("hostaddr")) {
    url.fail("hostaddr is not supported with sslmode=verify-full; give host alone");
  }
  return tls;
}

// Prisma's `schema` is one exact name, while JDBC's `currentSchema` is a search path already.
std::string search_path(const ConnectionParameters& parameters) {
  if (!parameters.contains("schema")) return value_of(parameters, "search_path");
  const std::string& schema = parameters.at("schema");
  const bool is_plain = std::ranges::all_of(schema, [](unsigned char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '_';
  });
  return is_plain ? schema : fmt::format("\"{}\"", absl::StrReplaceAll(schema, {{"\"", "\"\""}}));
}

std::string read_options(const ConnectionParameters& parameters) {
  std::string options = value_of(parameters, "options");
  if (const std::string path = search_path(parameters); !path.empty()) {
    if (!options.empty()) options += ' ';
    options += "-c search_path=" + absl::StrReplaceAll(path, {{"\\", "\\\\"}, {" ", "\\ "}});
  }
  return options;
}

// Empty where the user has no name, as in some containers.
std::string os_user() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? entry.pw_name : "";
}

void read_credentials(const ConnectionParameters& parameters, const Value& url, Profile& profile) {
  profile.user = parameters.contains("user") ? parameters.at("user") : os_user();
  profile.database = parameters.contains("dbname") ? parameters.at("dbname") : profile.user;
  profile.password = value_of(parameters, "password");
  if (!profile.password.empty()) return;

  const std::string home = value_of(*url.origin.environment, "HOME");
  if (parameters.contains("passfile")) {
    profile.password = password_from_file(url.locate(parameters.at("passfile")), profile);
  } else if (!home.empty()) {
    profile.password = password_from_file(home + "/.pgpass", profile);
  }
}

template <typename T>
T value_or_fail(absl::StatusOr<T> result, const Value& blamed) {
  if (!result.ok()) blamed.fail(std::string(result.status().message()));
  return *std::move(result);
}

Profile read_url(const Value& url) {
  auto parameters =
      value_or_fail(parse_connection_string(url.text(escape_in_connection_string)), url);
  add_defaults(parameters, *url.origin.environment);
  Profile profile{.endpoint = value_or_fail(server_of(parameters), url)};
  check_names(parameters, url);
  profile.tls = read_tls(parameters, url);
  profile.options = read_options(parameters);
  read_credentials(parameters, url, profile);
  if (const auto timeout = parameter(parameters, "connect_timeout", url)) {
    // To libpq, 0 is for ever. Here every wait has a limit, so the usual one stays.
    const unsigned seconds = format::Number<unsigned, 0, 86'400>::read(*timeout);
    if (seconds > 0) profile.connect_timeout = std::chrono::seconds(seconds);
  }
  return profile;
}

}  // namespace

Profile read_profile(std::string name, const Value& value) {
  ProfileDraft draft;
  if (value.kind == Value::Kind::kMap) {
    read_keys(value, profile_keys(), draft);
    if (!draft.url) value.fail("a profile needs a url");
  }
  Profile profile = read_url(draft.url.value_or(value));
  profile.name = std::move(name);
  profile.databases = std::move(draft.databases);
  return profile;
}

}  // namespace pgtether::config
