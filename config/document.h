#pragma once

#include <string>

#include "config/value.h"

namespace pgtether::config {

// Reads one YAML document that begins at `origin`, with its aliases and merge keys resolved. Size,
// depth and the growth through aliases are limited. Throws Error.
Value parse_yaml(std::string text, const Origin& origin);

// A file of at most 1MB, which may be a pipe. `blamed` is what named it. Throws Error.
std::string read_file(const std::string& path, const Value& blamed);
void require_readable(const std::string& path, const Value& blamed);

}  // namespace pgtether::config
