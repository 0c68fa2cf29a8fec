#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "config/config.h"

namespace pgtether {

std::optional<IpAddress> parse_ip_address(std::string_view text);

// An address, alone or with a prefix length: "10.0.0.0/8", "::1". No bit may be set past the
// prefix.
std::optional<Network> parse_network(std::string_view text);
std::string to_string(const Network& network);
bool contains(const Network& network, const IpAddress& address);

std::optional<std::uint16_t> parse_port(std::string_view text);

// The socket that PostgreSQL clients open when given this folder and port.
Endpoint socket_in(std::string_view folder, std::uint16_t port);

// Whether only this machine can be at the other end, judging by the spelling alone.
bool is_local(const Endpoint& endpoint);

// Whether both reach one server, judging by the spelling alone. All local ways to a port are one.
bool same_server(const Endpoint& a, const Endpoint& b);

}  // namespace pgtether
