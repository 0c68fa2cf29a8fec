#include "proxy/net/random.h"

#include <sys/random.h>

#include <array>
#include <cerrno>
#include <string_view>
#include <system_error>

#include "protocol/wire.h"

namespace pgtether::net {

// The kernel's, since OpenSSL takes several times as long for a few bytes, and a millisecond to
// begin. One system call serves many requests.
std::string random_bytes(std::size_t count) {
  static thread_local std::array<char, 256> stock;
  static thread_local std::string_view unused;

  std::string bytes;
  while (bytes.size() < count) {
    if (unused.empty()) {
      if (getentropy(stock.data(), stock.size()) != 0) {
        throw std::system_error(errno, std::system_category(), "no random numbers");
      }
      unused = {stock.data(), stock.size()};
    }
    bytes += protocol::take(unused, count - bytes.size());
  }
  return bytes;
}

}  // namespace pgtether::net
