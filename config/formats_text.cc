#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/core.h>

#include <array>

#include "config/address.h"
#include "config/connection_string.h"
#include "config/document.h"
#include "config/formats.h"
#include "config/wording.h"

namespace pgtether::config::format {
namespace {

constexpr auto kSwitchWords =
    std::to_array<std::string_view>({"false", "true", "no", "yes", "off", "on", "0", "1"});
constexpr auto kLogLevels =
    std::to_array<std::string_view>({"trace", "debug", "info", "warn", "error", "off"});

constexpr std::string_view kVerifierPrefix = "SCRAM-SHA-256$";
constexpr std::size_t kSha256Bytes = 32;

// A policy or the `role` key decides these, or they are not settings at all.
constexpr auto kReservedSettings = std::to_array<std::string_view>(
    {"statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout",
     "transaction_timeout", "default_transaction_read_only", "transaction_read_only", "role",
     "session_authorization", "user", "database", "options", "replication"});

std::string lower_text(const Value& value) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(value.text()));
}

bool is_identifier(std::string_view text, std::string_view also_allowed = {}) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    const auto byte = static_cast<unsigned char>(c);
    return absl::ascii_isalnum(byte) || byte >= 0x80 || c == '_' || c == '$' ||
           also_allowed.find(c) != std::string_view::npos;
  });
}

std::size_t decoded_size(const std::string& base64) {
  std::string bytes;
  return absl::Base64Unescape(base64, &bytes) ? bytes.size() : 0;
}

// SCRAM-SHA-256$iterations:salt$StoredKey:ServerKey, as in pg_authid.
bool is_whole_verifier(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, absl::ByAnyChar("$:"));
  int iterations = 0;
  return parts.size() == 5 && absl::SimpleAtoi(parts[1], &iterations) && iterations > 0 &&
         decoded_size(parts[2]) > 0 && decoded_size(parts[3]) == kSha256Bytes &&
         decoded_size(parts[4]) == kSha256Bytes;
}

std::string checked_secret(std::string secret, const Value& value) {
  if (absl::StripAsciiWhitespace(secret).empty()) value.fail("the secret is empty");
  if (secret.find_first_of(std::string_view("\0\r\n", 3)) != std::string::npos) {
    value.fail("the secret must be one line of UTF-8 text");
  }
  if (secret.starts_with(kVerifierPrefix) && !is_whole_verifier(secret)) {
    value.fail(
        "the SCRAM verifier is damaged; copy it whole from pg_authid.rolpassword, and keep shells "
        "from expanding its $ signs");
  }
  return secret;
}

// PostgreSQL clients can only open a socket that is named after a port.
Endpoint listen_socket(const std::string& path) {
  constexpr std::string_view kStem = "/.s.PGSQL.";
  const std::size_t stem = path.rfind(kStem);
  if (stem != std::string::npos) {
    if (const auto port = parse_port(std::string_view(path).substr(stem + kStem.size()))) {
      return {.port = *port, .socket_path = path};
    }
  }
  if (path.ends_with(".sock") || path.ends_with(".socket")) return {.socket_path = path};
  return socket_in(path, Config{}.listen.front().port);
}

std::optional<Endpoint> listen_port(std::string_view text) {
  const Endpoint usual = Config{}.listen.front();
  if (text.find_first_not_of("0123456789") == std::string_view::npos) {
    const auto port = parse_port(text);
    return port ? std::optional(Endpoint{.host = usual.host, .port = *port}) : std::nullopt;
  }
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto port = parse_port(text.substr(colon + 1));
  if (!port) return std::nullopt;

  std::string_view host = text.substr(0, colon);
  if (host.empty() || host == "*") return Endpoint{.host = "*", .port = *port};
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!parse_ip_address(host.substr(0, host.find('%')))) return std::nullopt;
  } else if (!is_identifier(host, "-.")) {
    return std::nullopt;
  }
  return Endpoint{.host = std::string(host), .port = *port};
}

}  // namespace

std::size_t read_choice(const Value& value, std::span<const std::string_view> names) {
  std::string word = lower_text(value);
  std::ranges::replace(word, '_', '-');
  const auto found = std::ranges::find(names, word);
  if (found == names.end()) {
    value.reject("is not valid; " +
                 suggest(word, std::vector<std::string>(names.begin(), names.end())));
  }
  return static_cast<std::size_t>(found - names.begin());
}

std::string Text::read(const Value& value) {
  std::string text = value.text();
  if (text.empty()) value.fail("is empty");
  return text;
}

std::string File::read(const Value& value) {
  std::string path = value.locate(Text::read(value));
  require_readable(path, value);
  return path;
}

bool Switch::read(const Value& value) {
  const auto* word = std::ranges::find(kSwitchWords, lower_text(value));
  if (word == kSwitchWords.end()) value.reject("is neither true nor false");
  return (word - kSwitchWords.begin()) % 2 == 1;
}

std::string LogLevel::read(const Value& value) {
  if (lower_text(value) == "warning") return "warn";
  return std::string(kLogLevels.at(read_choice(value, kLogLevels)));
}

Endpoint ListenAddress::read(const Value& value) {
  const std::string text(absl::StripAsciiWhitespace(value.text()));
  if (absl::StrContains(text, '/') && !absl::StrContains(text, "://")) {
    return listen_socket(value.locate(text));
  }
  const auto endpoint = listen_port(text);
  if (!endpoint) {
    value.reject(
        "is not an address; write host:port, [::1]:port, :port for every address, a port from 0 to "
        "65535, or the path of a socket's folder");
  }
  return *endpoint;
}

Network ClientNetwork::read(const Value& value) {
  const auto network = parse_network(lower_text(value));
  if (!network) {
    value.reject("is not an IP address, or a network such as 10.0.0.0/8 whose host bits are zero");
  }
  return *network;
}

std::string ClientNetwork::show(const Network& network) { return to_string(network); }

std::string FunctionPattern::read(const Value& value) {
  std::string pattern = lower_text(value);
  if (pattern != "*" && !is_identifier(std::string(absl::StripSuffix(pattern, "*")))) {
    value.reject(
        "is not a function's name; leave out the schema and (), and put * only at the end");
  }
  return pattern;
}

std::string StateStore::read(const Value& value) {
  std::string text = Text::read(value);
  if (text.starts_with("redis://")) return value.text(escape_in_connection_string);
  if (absl::StrContains(text, "://")) value.fail("expected a file's path or a redis:// URL");
  return text == ":memory:" ? text : value.locate(text);
}

std::string StateStore::show(const std::string& store) {
  if (!store.starts_with("redis://")) return store;
  const std::size_t at = store.rfind('@');
  const std::string server = at == std::string::npos ? store : "redis://" + store.substr(at + 1);
  return server.substr(0, server.find('?'));
}

std::string Secret::read(const Value& value) { return checked_secret(value.text(), value); }

std::string SecretFile::read(const Value& value) {
  const std::string content = read_file(value.locate(Text::read(value)), value);
  std::string line(absl::StripPrefix(content, "\xEF\xBB\xBF"));
  line.erase(line.find_last_not_of("\r\n") + 1);
  return checked_secret(std::move(line), value);
}

Settings PinnedSettings::read(const Value& value) {
  Settings settings;
  for (const Value& entry : value.entries()) {
    std::string name = absl::AsciiStrToLower(entry.key);
    if (!is_identifier(name, ".")) entry.fail("is not the name of a setting");
    if (std::ranges::find(kReservedSettings, name) != kReservedSettings.end()) {
      entry.fail("cannot be pinned here; use the policy's keys, or the principal's role");
    }
    if (std::ranges::find(settings, name, &Settings::value_type::first) != settings.end()) {
      entry.fail("duplicate key; the names of settings ignore letter case");
    }
    settings.emplace_back(std::move(name), entry.text());
  }
  return settings;
}

// A value may be a key for pgcrypto, or the like.
std::string PinnedSettings::show(const Settings& settings) {
  return absl::StrJoin(settings, ", ", [](std::string* text, const auto& setting) {
    const auto& [name, value] = setting;
    const auto names = [&](const char* word) { return absl::StrContains(setting.first, word); };
    const bool is_secret = std::ranges::any_of(std::array{"secret", "pass", "key", "token"}, names);
    *text += fmt::format("{}={}", name, is_secret ? Secret::show(value) : value);
  });
}

}  // namespace pgtether::config::format
