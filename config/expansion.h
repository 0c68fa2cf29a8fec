#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "config/environment.h"

namespace pgtether::config {

// Spells a variable's value so that it keeps its meaning between `before` and `after`.
using Escape = std::string (*)(std::string_view before, std::string_view value,
                               std::string_view after);

std::string verbatim(std::string_view before, std::string_view value, std::string_view after);

// Replaces ${NAME} and ${NAME:-fallback}. $${NAME} gives a literal ${NAME}. Any other $ stays,
// since SCRAM verifiers and dollar quotes are full of them.
absl::StatusOr<std::string> expand(std::string_view text, const Environment& environment,
                                   Escape escape = verbatim);

bool refers_to(std::string_view text, std::string_view variable);

}  // namespace pgtether::config
