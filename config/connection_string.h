#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "config/config.h"
#include "config/environment.h"

namespace pgtether::config {

// Under libpq's keywords, where it has one. None is empty.
using ConnectionParameters = std::map<std::string, std::string, std::less<>>;

// Reads a URL in any driver's dialect, or libpq's key=value pairs. An error never repeats the text.
absl::StatusOr<ConnectionParameters> parse_connection_string(std::string_view text);

// Fills in what is missing from PGUSER, PGPASSWORD and the like. PGHOST and PGPORT count only where
// no host is given, because they often point at the proxy itself.
void add_defaults(ConnectionParameters& parameters, const Environment& environment);

absl::StatusOr<Endpoint> server_of(const ConnectionParameters& parameters);

// An Escape for ${VAR}: in a password or a parameter, no character of the value becomes syntax.
std::string escape_in_connection_string(std::string_view before, std::string_view value,
                                        std::string_view after);

// A value as key=value pairs spell it.
std::string escape_keyword_value(std::string_view value);

}  // namespace pgtether::config
