#include "config/known_passwords.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <utility>

#include "config/export_link.h"
#include "config/url.h"

namespace pgtether::config {
namespace {

constexpr auto kSecretNameParts = std::to_array({"PASS", "PW", "SECRET", "TOKEN", "CREDENTIAL"});

std::string password_in_url(std::string_view url) {
  const std::size_t scheme_end = url.find("://");
  const std::size_t at = url.rfind('@');
  if (scheme_end == std::string_view::npos || at == std::string_view::npos) return {};
  std::string_view credentials = url.substr(0, at).substr(scheme_end + 3);
  if (const std::size_t colon = credentials.find(':'); colon != std::string_view::npos) {
    credentials.remove_prefix(colon + 1);
  }
  return percent_decode(credentials).value_or("");
}

bool is_used_as_password(const std::string& text, const std::string& password) {
  const std::string lower = absl::AsciiStrToLower(text);
  const std::string word = absl::AsciiStrToLower(password);
  return absl::StrContains(lower, ":" + word + "@") ||
         absl::StrContains(lower, "password=" + word) || absl::StrContains(lower, "pwd=" + word);
}

}  // namespace

KnownPasswords::KnownPasswords(const Config& config) {
  for (const Profile& profile : config.profiles) {
    add(profile.password);
    public_names_.insert({profile.user, profile.database});
  }
  for (const Principal& principal : config.principals) add(principal.secret);
  for (const auto& link : config.exports) add(link->secret_access_key);
  add(config.admin_token);
  add(password_in_url(config.state));
}

void KnownPasswords::add(std::string password) {
  if (!password.empty()) passwords_.insert(std::move(password));
}

bool KnownPasswords::appear_in(const std::string& text) const {
  const std::string decoded = percent_decode(text).value_or(text);
  return std::ranges::any_of(passwords_, [&](const std::string& password) {
    if (is_ordinary_word(password)) return is_used_as_password(decoded, password);
    return absl::StrContains(text, password) || absl::StrContains(decoded, password) ||
           absl::StrContains(text, percent_encode(password));
  });
}

bool KnownPasswords::appear_in_variable(const std::string& name, const std::string& value) const {
  const std::string upper = absl::AsciiStrToUpper(name);
  const bool is_named_as_secret = std::ranges::any_of(
      kSecretNameParts, [&](const char* part) { return absl::StrContains(upper, part); });
  return (is_named_as_secret && passwords_.contains(value)) || appear_in(value);
}

bool KnownPasswords::is_ordinary_word(const std::string& password) const {
  return password.size() < 6 || public_names_.contains(password) ||
         (password.size() <= 8 && std::ranges::all_of(password, absl::ascii_islower));
}

}  // namespace pgtether::config
