#pragma once

#include <cstddef>
#include <string>

namespace pgtether::net {

// Fit for secrets. At most 256.
std::string random_bytes(std::size_t count);

}  // namespace pgtether::net
