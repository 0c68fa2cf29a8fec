#include "proxy/state/redis_url.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace pgtether {
namespace {

constexpr std::string_view kScheme = "redis://";
constexpr std::size_t kNowhere = std::string_view::npos;

absl::Status malformed(std::string_view fault) {
  return absl::InvalidArgumentError(fmt::format(
      "the URL in `state` {}; write it as redis://[user:password@]host[:port][/db]", fault));
}

template <typename Number>
bool parse_number(std::string_view text, Number& number, int base = 10) {
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return result.ec == std::errc{} && result.ptr == text.data() + text.size();
}

bool percent_decode(std::string_view text, std::string& decoded) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%') {
      if (i + 2 >= text.size() || !parse_number(text.substr(i + 1, 2), byte, 16)) return false;
      i += 2;
    }
    decoded.push_back(static_cast<char>(byte));
  }
  return true;
}

// Without a colon it is all password, as for redis-cli.
bool parse_credentials(std::string_view text, RedisUrl& url) {
  const std::size_t colon = text.find(':');
  if (colon == kNowhere) return percent_decode(text, url.password);
  return percent_decode(text.substr(0, colon), url.user) &&
         percent_decode(text.substr(colon + 1), url.password);
}

bool parse_host(std::string_view text, RedisUrl& url) {
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  url.host = bracketed ? text.substr(1, text.size() - 2) : text;
  const std::string_view punctuation = bracketed ? ":.%" : ".-_";
  return !url.host.empty() && std::ranges::all_of(url.host, [&](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) || punctuation.find(c) != kNowhere;
  });
}

}  // namespace

absl::StatusOr<RedisUrl> parse_redis_url(std::string_view text) {
  if (text.starts_with("rediss://")) return malformed("asks for TLS, which is not supported");
  if (!text.starts_with(kScheme)) return malformed("has an unknown scheme");
  text.remove_prefix(kScheme.size());

  RedisUrl url;
  // The last @ ends the credentials, so a password may hold @, / and : as they are.
  if (const std::size_t at = text.rfind('@'); at != kNowhere) {
    if (!parse_credentials(text.substr(0, at), url)) return malformed("has a bad % escape");
    text.remove_prefix(at + 1);
  }
  if (const std::size_t slash = text.find('/'); slash != kNowhere) {
    const std::string_view database = text.substr(slash + 1);
    if (!database.empty() && !parse_number(database, url.database)) {
      return malformed("has a bad database number");
    }
    text = text.substr(0, slash);
  }
  if (const std::size_t colon = text.rfind(':'); colon != kNowhere && !text.ends_with(']')) {
    if (!parse_number(text.substr(colon + 1), url.port) || url.port == 0) {
      return malformed("has a bad port");
    }
    text = text.substr(0, colon);
  }
  if (!parse_host(text, url)) return malformed("has a bad host");
  return url;
}

std::string to_string(const RedisUrl& url) {
  const std::string host = url.host.find(':') == kNowhere ? url.host : "[" + url.host + "]";
  return fmt::format("{}{}:{}/{}", kScheme, host, url.port, url.database);
}

}  // namespace pgtether
