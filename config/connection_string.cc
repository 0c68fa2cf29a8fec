#include "config/connection_string.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "config/address.h"
#include "config/shared_library.h"
#include "config/url.h"

namespace pgtether::config {
namespace {

using Names = std::pair<std::string_view, std::string_view>;

constexpr std::uint16_t kDefaultPort = 5432;
constexpr std::string_view kDefaultSocketFolder = "/var/run/postgresql";

constexpr auto kVariables = std::to_array<Names>({
    {"user", "PGUSER"},
    {"password", "PGPASSWORD"},
    {"passfile", "PGPASSFILE"},
    {"dbname", "PGDATABASE"},
    {"options", "PGOPTIONS"},
    {"connect_timeout", "PGCONNECT_TIMEOUT"},
    {"channel_binding", "PGCHANNELBINDING"},
    {"sslmode", "PGSSLMODE"},
    {"sslrootcert", "PGSSLROOTCERT"},
    {"sslcert", "PGSSLCERT"},
    {"sslkey", "PGSSLKEY"},
    {"sslsni", "PGSSLSNI"},
});

// Other drivers' names for a parameter, and ours.
constexpr auto kSynonyms = std::to_array<Names>({
    {"username", "user"},
    {"database", "dbname"},
    {"connectTimeout", "connect_timeout"},
    {"channelBinding", "channel_binding"},
    {"currentSchema", "search_path"},
    {"sslMode", "sslmode"},
});

absl::Status invalid(const char* cause) { return absl::InvalidArgumentError(cause); }

absl::Status bad_url() {
  return invalid(
      "not a valid URL; in a user name or password, write / as %2F, % as %25 and a space as %20");
}

// libpq's own error text repeats the input, password and all, so it is never asked for.
std::optional<ConnectionParameters> parse_with_libpq(const std::string& text) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      LIBPQ(PQconninfoParse)(text.c_str(), nullptr), LIBPQ(PQconninfoFree));
  if (!options) return std::nullopt;
  ConnectionParameters parameters;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr && *option->val != '\0') parameters[option->keyword] = option->val;
  }
  return parameters;
}

std::string our_name(std::string_view name) {
  const auto* synonym = std::ranges::find(kSynonyms, name, &Names::first);
  return std::string(synonym == kSynonyms.end() ? name : synonym->second);
}

// What `ssl`, `sslaccept` and node-postgres's "no-verify" mean as an sslmode.
void translate_tls(ConnectionParameters& parameters, bool is_jdbc) {
  if (const auto ssl = parameters.extract("ssl")) {
    std::string mode = absl::AsciiStrToLower(ssl.mapped());
    if (mode == "true" || mode == "1") mode = is_jdbc ? "verify-full" : "require";
    if (mode == "false" || mode == "0") mode = "disable";
    parameters.emplace("sslmode", mode);
  }
  if (const auto accept = parameters.extract("sslaccept"); accept && accept.mapped() == "strict") {
    parameters["sslmode"] = "verify-full";
  }
  if (value_of(parameters, "sslmode") == "no-verify") parameters["sslmode"] = "require";
}

// A list of servers keeps its commas, for server_of() to refuse.
std::pair<std::string, std::string> split_server(const std::string& server) {
  const std::size_t colon = server.find(':', server.starts_with('[') ? server.find(']') : 0);
  std::string host = server.substr(0, colon);
  if (host.size() > 2 && host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  return {host, colon == std::string::npos ? "" : server.substr(colon + 1)};
}

// Not by libpq, which refuses other drivers' schemes and parameters.
absl::StatusOr<ConnectionParameters> parse_url(const Url& url) {
  // An unescaped / has ended the password early.
  if (absl::StrContains(url.database, '@')) return bad_url();
  const std::pair<std::string, std::string> login =
      absl::StrSplit(url.credentials, absl::MaxSplits(':', 1));
  const auto [host, port] = split_server(url.server);

  ConnectionParameters parameters;
  for (const auto& [name, encoded] : {Names{"user", login.first},
                                      {"password", login.second},
                                      {"host", host},
                                      {"port", port},
                                      {"dbname", url.database}}) {
    const auto value = percent_decode(encoded);
    if (!value) return bad_url();
    if (!value->empty()) parameters.emplace(name, *value);
  }
  for (const auto& [name, encoded] : url.parameters) {
    const auto value =
        percent_decode(url.is_jdbc() ? absl::StrReplaceAll(encoded, {{"+", " "}}) : encoded);
    if (!value || absl::StrContains(name, '@')) return bad_url();
    if (!value->empty()) parameters[our_name(name)] = *value;
    if (name == "ssl" && value->empty()) parameters["ssl"] = "true";
  }
  translate_tls(parameters, url.is_jdbc());
  return parameters;
}

bool is_host_name(std::string_view text) {
  return std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) || absl::StrContains("-._:%", c);
  });
}

// Whether `before` ends inside the value of a key=value pair.
bool ends_in_value(std::string_view before, std::string_view separators) {
  const std::size_t equals = before.rfind('=');
  return equals != std::string_view::npos &&
         before.find_first_of(separators, equals) == std::string_view::npos;
}

}  // namespace

absl::StatusOr<ConnectionParameters> parse_connection_string(std::string_view text) {
  const std::string trimmed(absl::StripAsciiWhitespace(std::string(text)));
  if (const auto url = split_url(trimmed)) return parse_url(*url);
  if (trimmed.find('=') == std::string::npos || trimmed.find("://") < trimmed.find('=')) {
    return invalid("expected postgresql://user:password@host:port/database, or key=value pairs");
  }
  if (const std::string& fault = libpq().fault(); !fault.empty()) {
    return absl::InvalidArgumentError("a list of key=value pairs " + fault);
  }
  auto parameters = parse_with_libpq(trimmed);
  if (!parameters) {
    return invalid(
        "not a valid list of key=value pairs; check the keys (host, port, dbname, user, password, "
        "sslmode, …), and put single quotes round a value with spaces");
  }
  // libpq reads "user= password=x" as a user named "password=x", which we would go on to print.
  for (const auto& [name, value] : *parameters) {
    if (name != "password" && absl::StrContains(value, "password=")) {
      return invalid("the key before password= has no value, or no space follows that value");
    }
  }
  return *std::move(parameters);
}

void add_defaults(ConnectionParameters& parameters, const Environment& environment) {
  const auto add = [&](std::string_view name, std::string_view variable) {
    if (auto value = value_of(environment, variable); !value.empty()) {
      parameters.emplace(name, std::move(value));
    }
  };
  for (const auto& [name, variable] : kVariables) add(name, variable);
  if (!parameters.contains("host") && !parameters.contains("hostaddr")) {
    add("host", "PGHOST");
    add("port", "PGPORT");
  }
}

absl::StatusOr<Endpoint> server_of(const ConnectionParameters& parameters) {
  std::string host = value_of(parameters, parameters.contains("hostaddr") ? "hostaddr" : "host");
  const std::string port_text = value_of(parameters, "port");
  if (absl::StrContains(host + port_text, ',')) {
    return invalid("several hosts are given, but a profile has one; name the one to use");
  }
  const auto port = port_text.empty() ? kDefaultPort : parse_port(port_text);
  if (!port || *port == 0) return invalid("the port is not a number from 1 to 65535");
  if (host.empty()) host = kDefaultSocketFolder;
  if (host.starts_with('/')) return socket_in(host, *port);
  if (!is_host_name(host)) {
    return invalid("the host is not a name, an address or the full path of a socket's folder");
  }
  return Endpoint{.host = host, .port = *port};
}

std::string escape_in_connection_string(std::string_view before, std::string_view value,
                                        std::string_view after) {
  if (before.find("://") < before.find('=')) {
    const bool in_credentials =
        before.find_first_of("@/", before.find("://") + 3) == std::string_view::npos &&
        after.find('@') < after.find('/');
    return in_credentials || ends_in_value(before, "&") ? percent_encode(value)
                                                        : std::string(value);
  }
  if (value.empty() && before.ends_with('=') && after.starts_with(' ')) return "''";
  return ends_in_value(before, " ") ? escape_keyword_value(value) : std::string(value);
}

std::string escape_keyword_value(std::string_view value) {
  std::string result;
  for (const char c : value) {
    if (c == '\'' || c == '\\' || absl::ascii_isspace(static_cast<unsigned char>(c)))
      result += '\\';
    result += c;
  }
  return result;
}

}  // namespace pgtether::config
