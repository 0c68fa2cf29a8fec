#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace pgtether {

struct RedisUrl {
  std::string user;
  std::string password;
  // A name or an address, without brackets.
  std::string host;
  std::uint16_t port = 6379;
  std::uint32_t database = 0;
};

// Whether `state` is meant as a URL, and not as a path.
inline bool is_url(std::string_view state) { return state.find("://") != std::string_view::npos; }

// Reads redis://[user:password@]host[:port][/db]. An error repeats no part of the text.
absl::StatusOr<RedisUrl> parse_redis_url(std::string_view text);

// Without the credentials.
std::string to_string(const RedisUrl& url);

}  // namespace pgtether
