#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "protocol/backend.h"
#include "protocol/diagnostic.h"

// The packets that open a connection. They have a length but no type byte.
namespace pgtether::protocol {

inline constexpr std::uint32_t kVersion30 = 3U << 16U;
inline constexpr std::uint32_t kVersion32 = kVersion30 | 2U;

// The server's own limit.
inline constexpr std::size_t kMaxStartupSize = 10'000;

using Parameters = std::vector<std::pair<std::string, std::string>>;

struct Startup {
  std::uint32_t version = kVersion30;
  std::string user;
  std::string database;
  // All others, `options` included, in the order they came.
  Parameters parameters;
  // The names of the protocol extensions (_pq_.*) that the client asked for.
  std::vector<std::string> extensions;
};

struct Incomplete {};
struct SslRequest {};
struct GssEncRequest {};
struct CancelRequest {
  backend::CancelKey key;
};

using Opening =
    std::variant<Incomplete, SslRequest, GssEncRequest, CancelRequest, Startup, Diagnostic>;

// Takes one packet off the front of `input`, unless it is incomplete.
Opening take_opening(std::string& input);

std::string encode(const Startup& startup);
std::string encode(const CancelRequest& request);
std::string ssl_request();

// Setting names in lower case and their values, from `options` and then from the other parameters:
// the order in which the server applies them.
Parameters requested_settings(const Parameters& parameters);

}  // namespace pgtether::protocol
