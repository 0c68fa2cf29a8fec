#pragma once

#include <array>
#include <string>
#include <string_view>

#include "config/config.h"
#include "config/value.h"

namespace pgtether::config {

// In the order of SslMode.
inline constexpr auto kSslModeNames = std::to_array<std::string_view>(
    {"disable", "allow", "prefer", "require", "verify-ca", "verify-full"});

// From a connection string, or a map with `url` and `databases`. Throws Error.
Profile read_profile(std::string name, const Value& value);

}  // namespace pgtether::config
