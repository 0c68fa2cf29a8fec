#include "config/reroute.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "config/address.h"
#include "config/connection_string.h"
#include "config/known_passwords.h"
#include "config/principals.h"
#include "config/url.h"

namespace pgtether::config {
namespace {

constexpr const char* kProxyHost = "127.0.0.1";

// Besides those that begin with "ssl", the parameters that say where and as whom to connect.
constexpr auto kRouteParameters = std::to_array<std::string_view>(
    {"host", "hostaddr", "port", "user", "username", "password", "passfile", "dbname", "database",
     "service", "channel_binding", "channelBinding", "gssencmode", "require_auth", "requirepeer"});

// Besides those that begin with "PGSSL", libpq's variables that would lead past the proxy or make
// the login to it fail.
constexpr auto kRouteVariables = std::to_array<std::string_view>(
    {"PGHOSTADDR", "PGSERVICE", "PGSERVICEFILE", "PGSYSCONFDIR", "PGPASSFILE", "PGREQUIRESSL",
     "PGCHANNELBINDING", "PGGSSENCMODE", "PGREQUIREAUTH", "PGREQUIREPEER"});

constexpr auto kHostSuffixes = std::to_array({"_HOST", "_HOSTNAME", "_SERVER"});
constexpr auto kUserSuffixes = std::to_array({"_USER", "_USERNAME"});
constexpr auto kPasswordSuffixes = std::to_array({"_PASSWORD", "_PASS", "_PWD"});
constexpr auto kDatabaseStems = std::to_array({"DB", "DATABASE", "PG", "POSTGRES", "POSTGRESQL"});

bool is_route_parameter(std::string_view name) {
  return name.starts_with("ssl") || std::ranges::count(kRouteParameters, name) > 0;
}

bool is_route_variable(std::string_view name) {
  return name.starts_with("PGTETHER_") || name.starts_with("PGSSL") ||
         std::ranges::count(kRouteVariables, name) > 0;
}

struct UrlInText {
  std::size_t offset = 0;
  std::string_view text;
};

// The PostgreSQL URL whose "://" is at `separator`, if it is one.
std::optional<UrlInText> url_around(std::string_view text, std::size_t separator) {
  constexpr std::size_t kLongestScheme = 40;
  for (std::size_t start = separator - std::min(separator, kLongestScheme); start < separator;
       ++start) {
    const bool starts_word =
        start == 0 || !absl::ascii_isalnum(static_cast<unsigned char>(text[start - 1]));
    if (!starts_word || !split_url(text.substr(start, separator + 3 - start))) continue;
    // Inside a script or JSON, a quote ends it. In a value of its own, it is part of a password.
    const std::size_t end = text.find_first_of(start == 0 ? " \t\r\n" : " \t\r\n\"'`\\", separator);
    const std::string_view url = text.substr(0, end).substr(start);
    return UrlInText{start, url.substr(0, url.find_last_not_of(",;)|") + 1)};
  }
  return std::nullopt;
}

// Rewrites whatever names one of the servers, and remembers the passwords that it meets there.
class Rewriter {
 public:
  Rewriter(const Config& config, const Environment& inherited, PrivateProxy proxy)
      : config_(&config), inherited_(&inherited), proxy_(std::move(proxy)), passwords_(config) {}

  const KnownPasswords& passwords() const { return passwords_; }

  std::string rewrite(std::string_view text) {
    if (auto pairs = rewrite_pairs(text)) return *std::move(pairs);
    std::string result;
    for (std::size_t at = text.find("://"); at != std::string_view::npos; at = text.find("://")) {
      const auto url = url_around(text, at);
      const auto rewritten = url ? rewrite_url(url->text) : std::nullopt;
      const std::size_t consumed = rewritten ? url->offset + url->text.size() : at + 3;
      result += text.substr(0, rewritten ? url->offset : consumed);
      if (rewritten) result += to_string(*rewritten);
      text.remove_prefix(consumed);
    }
    return result.append(text);
  }

  Environment rewrite_variables() {
    Environment result;
    for (const auto& [name, value] : *inherited_) result[name] = rewrite(value);
    for (const auto& [name, value] : *inherited_) {
      for (const std::string_view suffix : kHostSuffixes) {
        if (!name.ends_with(suffix)) continue;
        rewrite_family(name.substr(0, name.size() - suffix.size()), name, result);
      }
    }
    return result;
  }

  // Keeps the harmless parameters of an inherited DATABASE_URL for the same server.
  std::string database_url(const Profile& profile) {
    const auto inherited = rewrite_url(value_of(*inherited_, "DATABASE_URL"));
    Url url{.scheme = "postgresql", .database = percent_encode(name_at_proxy(profile))};
    if (inherited && !inherited->is_jdbc()) url.parameters = inherited->parameters;
    // Prisma's template has it, it changes nothing, and libpq would refuse the URL.
    std::erase(url.parameters, Settings::value_type("schema", "public"));
    return to_string(through_proxy(std::move(url)));
  }

  // What a client has to ask the proxy for, to get this profile's own database.
  std::string name_at_proxy(const Profile& profile) const {
    return find_profile(*config_, nullptr, profile.database) == &profile ? profile.database
                                                                         : profile.name;
  }

 private:
  // Of the profiles on the server that `parameters` name, the one that they most likely mean.
  const Profile* profile_for(ConnectionParameters parameters) {
    add_defaults(parameters, *inherited_);
    const auto server = server_of(parameters);
    if (!server.ok()) return nullptr;
    const auto likeness = [&](const Profile& profile) {
      // A policy adds the same databases to every profile, so it cannot tell two apart.
      return std::tuple(
          same_server(profile.endpoint, *server),
          reachable_database(profile, Policy(), value_of(parameters, "dbname")).has_value(),
          profile.user == value_of(parameters, "user"));
    };
    const auto best = std::ranges::max_element(config_->profiles, {}, likeness);
    if (best == config_->profiles.end() || !same_server(best->endpoint, *server)) return nullptr;
    passwords_.add(value_of(parameters, "password"));
    return &*best;
  }

  std::string database_for(const Profile& profile, const ConnectionParameters& parameters) const {
    const std::string named = value_of(parameters, "dbname");
    return named.empty() || named == profile.database ? name_at_proxy(profile) : named;
  }

  Url through_proxy(Url url) const {
    const bool had_sslmode =
        std::ranges::count(url.parameters, "sslmode", &Settings::value_type::first) > 0;
    std::erase_if(url.parameters, [](const auto& pair) { return is_route_parameter(pair.first); });
    if (had_sslmode) url.parameters.emplace_back("sslmode", "disable");
    url.server = fmt::format("{}:{}", kProxyHost, proxy_.port);
    if (url.is_jdbc()) {
      url.credentials.clear();
      url.parameters.emplace_back("user", kAgent);
      url.parameters.emplace_back("password", percent_encode(proxy_.secret));
    } else {
      url.credentials = fmt::format("{}:{}", kAgent, percent_encode(proxy_.secret));
    }
    return url;
  }

  std::optional<Url> rewrite_url(std::string_view text) {
    auto url = split_url(text);
    if (!url) return std::nullopt;
    const auto parameters = parse_connection_string(text);
    const Profile* profile = parameters.ok() ? profile_for(*parameters) : nullptr;
    if (profile == nullptr) return std::nullopt;
    const std::string database = database_for(*profile, *parameters);
    if (percent_decode(url->database) != database) url->database = percent_encode(database);
    return through_proxy(*std::move(url));
  }

  std::optional<std::string> rewrite_pairs(std::string_view text) {
    if (split_url(text)) return std::nullopt;
    auto parameters = parse_connection_string(text);
    // Without these it is more likely some other program's "user=x".
    const auto has = [&](const char* name) { return parameters->contains(name); };
    if (!parameters.ok() || !(has("host") || has("hostaddr") || has("dbname"))) return std::nullopt;
    const Profile* profile = profile_for(*parameters);
    if (profile == nullptr) return std::nullopt;

    std::string pairs =
        fmt::format("host={} port={} user={} password={} dbname={} sslmode=disable", kProxyHost,
                    proxy_.port, kAgent, escape_keyword_value(proxy_.secret),
                    escape_keyword_value(database_for(*profile, *parameters)));
    for (const auto& [name, value] : *parameters) {
      if (!is_route_parameter(name))
        pairs += fmt::format(" {}={}", name, escape_keyword_value(value));
    }
    return pairs;
  }

  // DB_HOST, DB_PORT, DB_USER and DB_PASSWORD, under any stem.
  void rewrite_family(const std::string& stem, const std::string& host_name, Environment& result) {
    const std::string host = inherited_->at(host_name);
    const std::string port = value_of(*inherited_, stem + "_PORT");
    // With no port to go by, REDIS_HOST=localhost would look the same as DB_HOST=localhost.
    const bool says_database = std::ranges::any_of(kDatabaseStems, [&](const std::string& word) {
      return stem == word || stem.ends_with("_" + word);
    });
    if (host.empty() || (port.empty() && !says_database)) return;
    if (profile_for({{"host", host}, {"port", port}}) == nullptr) return;

    result[host_name] = kProxyHost;
    result[stem + "_PORT"] = std::to_string(proxy_.port);
    for (const char* suffix : kUserSuffixes) {
      if (result.contains(stem + suffix)) result[stem + suffix] = kAgent;
    }
    for (const char* suffix : kPasswordSuffixes) {
      if (!result.contains(stem + suffix)) continue;
      passwords_.add(value_of(*inherited_, stem + suffix));
      result[stem + suffix] = proxy_.secret;
    }
  }

  const Config* config_;
  const Environment* inherited_;
  PrivateProxy proxy_;
  KnownPasswords passwords_;
};

Environment parse_dotenv(std::string_view text) {
  Environment variables;
  for (auto line : absl::StrSplit(std::string(text), '\n')) {
    line = absl::StripPrefix(absl::StripAsciiWhitespace(line), "export ");
    if (absl::StartsWith(line, "#")) continue;
    const std::pair<std::string, std::string> pair = absl::StrSplit(line, absl::MaxSplits('=', 1));
    std::string value(absl::StripAsciiWhitespace(pair.second));
    const bool is_quoted = value.starts_with('"') || value.starts_with('\'');
    value = is_quoted ? value.substr(1, value.find(value.front(), 1) - 1)
                      : value.substr(0, value.find(" #"));
    variables[std::string(absl::StripAsciiWhitespace(pair.first))] = value;
  }
  return variables;
}

}  // namespace

absl::StatusOr<Rerouted> reroute(const Command& command, const Config& config,
                                 const Profile& profile, const PrivateProxy& proxy) {
  Rewriter rewriter(config, command.environment, proxy);
  Rerouted result{.command = {.environment = rewriter.rewrite_variables()}};
  auto& [arguments, environment] = result.command;
  for (const std::string& argument : command.arguments) {
    arguments.push_back(rewriter.rewrite(argument));
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!rewriter.passwords().appear_in(arguments[i])) continue;
    return absl::InvalidArgumentError(fmt::format(
        "argument {} of the command holds a real password; leave it out, and let the command read "
        "DATABASE_URL or PGPASSWORD",
        i));
  }

  const Environment provided = {
      {"DATABASE_URL", rewriter.database_url(profile)},
      {"PGHOST", kProxyHost},
      {"PGPORT", std::to_string(proxy.port)},
      {"PGUSER", std::string(kAgent)},
      {"PGPASSWORD", proxy.secret},
      {"PGDATABASE", rewriter.name_at_proxy(profile)},
      {"PGSSLMODE", "disable"},
  };
  std::erase_if(environment, [&](const auto& variable) {
    const auto& [name, value] = variable;
    if (provided.contains(name) || is_route_variable(name)) return true;
    if (!rewriter.passwords().appear_in_variable(name, value)) return false;
    result.withheld.push_back(name);
    return true;
  });
  environment.insert(provided.begin(), provided.end());
  return result;
}

std::vector<std::string> bypasses_in_dotenv(std::string_view text, const Config& config) {
  const Environment variables = parse_dotenv(text);
  Rewriter rewriter(config, variables, {});
  const Environment rewritten = rewriter.rewrite_variables();
  std::vector<std::string> names;
  for (const auto& [name, value] : variables) {
    // A line that is not NAME=value may be a piece of a secret.
    const bool is_bypass =
        rewritten.at(name) != value || rewriter.passwords().appear_in_variable(name, value);
    if (is_bypass && !rewriter.passwords().appear_in(name)) names.push_back(name);
  }
  return names;
}

}  // namespace pgtether::config
