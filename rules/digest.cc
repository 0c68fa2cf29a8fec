#include "rules/digest.h"

#include <absl/strings/escaping.h>
#include <openssl/sha.h>

#include <array>
#include <stdexcept>

namespace pgtether {

std::string short_digest(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  if (SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data()) ==
      nullptr) {
    throw std::runtime_error("OpenSSL cannot compute a digest; check its configuration");
  }
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), 8});
}

}  // namespace pgtether
