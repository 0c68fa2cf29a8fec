#pragma once

#include <string>
#include <string_view>

namespace pgtether {

// The first 64 bits of SHA-256, in hex: a name for a text, and no protection for it.
std::string short_digest(std::string_view text);

}  // namespace pgtether
