#include "config/address.h"

#include <absl/strings/match.h>
#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

namespace pgtether {
namespace {

constexpr unsigned kAddressBits = 128;
constexpr Network kIpv4 = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}, 96};
constexpr Network kIpv4Loopback = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127}, 104};
constexpr IpAddress kIpv6Loopback = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr std::size_t kIpv4Offset = kIpv4.prefix_bits / 8;

IpAddress prefix_of(IpAddress address, unsigned bits) {
  for (std::uint8_t& byte : address) {
    const unsigned kept = std::min(bits, 8U);
    byte &= static_cast<std::uint8_t>(0xff00U >> kept);
    bits -= kept;
  }
  return address;
}

template <typename Integer>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace

std::optional<IpAddress> parse_ip_address(std::string_view text) {
  const std::string terminated(text);
  IpAddress address = kIpv4.address;
  if (inet_pton(AF_INET, terminated.c_str(), &address[kIpv4Offset]) == 1) return address;
  if (inet_pton(AF_INET6, terminated.c_str(), address.data()) == 1) return address;
  return std::nullopt;
}

std::optional<Network> parse_network(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto address = parse_ip_address(text.substr(0, slash));
  if (!address) return std::nullopt;
  if (slash == std::string_view::npos) return Network{*address, kAddressBits};

  const auto length = parse_integer<std::uint8_t>(text.substr(slash + 1));
  if (!length) return std::nullopt;
  const bool is_ipv4 = text.find(':') == std::string_view::npos;
  const unsigned bits = *length + (is_ipv4 ? kIpv4.prefix_bits : 0);
  if (bits > kAddressBits || prefix_of(*address, bits) != *address) return std::nullopt;
  return Network{*address, bits};
}

std::string to_string(const Network& network) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (contains(kIpv4, network.address)) {
    inet_ntop(AF_INET, &network.address[kIpv4Offset], text.data(), text.size());
    return fmt::format("{}/{}", text.data(), network.prefix_bits - kIpv4.prefix_bits);
  }
  inet_ntop(AF_INET6, network.address.data(), text.data(), text.size());
  return fmt::format("{}/{}", text.data(), network.prefix_bits);
}

bool contains(const Network& network, const IpAddress& address) {
  return prefix_of(address, network.prefix_bits) == network.address;
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
  return parse_integer<std::uint16_t>(text);
}

Endpoint socket_in(std::string_view folder, std::uint16_t port) {
  return {.port = port,
          .socket_path = std::filesystem::path(folder) / fmt::format(".s.PGSQL.{}", port)};
}

bool is_local(const Endpoint& endpoint) {
  if (endpoint.is_unix() || absl::EqualsIgnoreCase(endpoint.host, "localhost")) return true;
  const auto address = parse_ip_address(endpoint.host);
  return address && (contains(kIpv4Loopback, *address) || *address == kIpv6Loopback);
}

bool same_server(const Endpoint& a, const Endpoint& b) {
  if (a.port != b.port) return false;
  if (is_local(a) || is_local(b)) return is_local(a) && is_local(b);
  return absl::EqualsIgnoreCase(a.host, b.host);
}

std::string to_string(const Endpoint& endpoint) {
  if (endpoint.is_unix()) return endpoint.socket_path;
  if (endpoint.host.find(':') != std::string::npos) {
    return fmt::format("[{}]:{}", endpoint.host, endpoint.port);
  }
  return fmt::format("{}:{}", endpoint.host, endpoint.port);
}

}  // namespace pgtether
