#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/config.h"
#include "rules/units.h"

namespace pgtether::config {

// A PostgreSQL URL in any driver's dialect, cut into parts that are still percent-encoded.
struct Url {
  // Such as "postgres", "postgresql+psycopg" or "jdbc:postgresql".
  std::string scheme;
  std::string credentials;
  std::string server;
  std::string database;
  Settings parameters;

  [[nodiscard]] bool is_jdbc() const;
};

// Nothing if `text` does not begin with a scheme that means PostgreSQL.
std::optional<Url> split_url(std::string_view text);
// Without the using-declaration, this would hide the other overloads.
using pgtether::to_string;
std::string to_string(const Url& url);

// Leaves colons alone: they need no escape in a password, and so "user:password" stays two things.
std::string percent_encode(std::string_view text);
// Nothing for a malformed escape, or one for a zero byte.
std::optional<std::string> percent_decode(std::string_view text);

}  // namespace pgtether::config
