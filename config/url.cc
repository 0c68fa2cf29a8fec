#include "config/url.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

namespace pgtether::config {
namespace {

constexpr auto kSchemes = std::to_array<std::string_view>(
    {"postgresql", "postgres", "postgis", "jdbc:postgresql", "r2dbc:postgresql"});

bool means_postgresql(std::string_view scheme) {
  const std::string without_driver =
      absl::AsciiStrToLower(std::string(scheme.substr(0, scheme.find('+'))));
  return std::ranges::find(kSchemes, without_driver) != kSchemes.end();
}

// Removes from `text`, and returns, what follows the first `separator`.
std::string cut_after(std::string_view& text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return {};
  std::string tail(text.substr(at + 1));
  text = text.substr(0, at);
  return tail;
}

}  // namespace

bool Url::is_jdbc() const { return absl::StartsWithIgnoreCase(scheme, "jdbc:"); }

std::optional<Url> split_url(std::string_view text) {
  const std::size_t scheme_end = text.find("://");
  if (scheme_end == std::string_view::npos || !means_postgresql(text.substr(0, scheme_end))) {
    return std::nullopt;
  }
  Url url{.scheme = std::string(text.substr(0, scheme_end))};
  text.remove_prefix(scheme_end + 3);

  // libpq takes the first @, and so makes the rest of such a password part of the host's name.
  if (const std::size_t at = text.rfind('@', text.find('/')); at != std::string_view::npos) {
    url.credentials = text.substr(0, at);
    text.remove_prefix(at + 1);
  }
  for (const auto parameter : absl::StrSplit(cut_after(text, '?'), '&', absl::SkipEmpty())) {
    url.parameters.push_back(absl::StrSplit(parameter, absl::MaxSplits('=', 1)));
  }
  url.database = cut_after(text, '/');
  url.server = text;
  return url;
}

std::string to_string(const Url& url) {
  return fmt::format("{}://{}{}{}/{}{}{}", url.scheme, url.credentials,
                     url.credentials.empty() ? "" : "@", url.server, url.database,
                     url.parameters.empty() ? "" : "?",
                     absl::StrJoin(url.parameters, "&", absl::PairFormatter("=")));
}

std::string percent_encode(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (absl::ascii_isalnum(byte) || absl::StrContains("-._~:", c)) {
      result += c;
    } else {
      result += fmt::format("%{:02X}", byte);
    }
  }
  return result;
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string result;
  for (std::size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%')) {
    const std::string_view digits = text.substr(at + 1, 2);
    std::uint8_t byte = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
    if (end - digits.begin() != 2 || byte == 0) return std::nullopt;
    result.append(text.substr(0, at)).push_back(static_cast<char>(byte));
    text.remove_prefix(at + 3);
  }
  return result.append(text);
}

}  // namespace pgtether::config
