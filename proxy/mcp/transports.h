#pragma once

#include <functional>
#include <memory>
#include <string>

#include "proxy/net/server.h"

// The ways in to the MCP adapter.
namespace pgtether::mcp {

// Serves the configuration's only principal on the standard input and output. It calls `on_end`, on
// the worker's thread, when the client has gone, and then waits for the server to stop.
session::Task serve_stdio(net::Worker& worker, std::function<void()> on_end);

// Streamable HTTP at /mcp.
std::unique_ptr<net::HttpHandler> make_http_endpoint(net::Worker& worker);

// Runs the tool `doctor` for each of the only principal's profiles, for a person to read. `on_end`
// gets the report, and whether no check failed.
session::Task run_doctor(net::Worker& worker, bool as_json,
                         std::function<void(std::string, bool)> on_end);

}  // namespace pgtether::mcp
