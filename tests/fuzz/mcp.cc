// What an MCP client sends, as HTTP and as JSON, and the JSON that it is sent.

#include <optional>
#include <string>
#include <tuple>

#include "proxy/mcp/json.h"
#include "proxy/mcp/values.h"
#include "proxy/net/http_parser.h"
#include "tests/fuzz/fuzzer.h"

namespace pgtether::fuzz {
namespace {

using mcp::Json;

// Gives the request if it is whole and well formed.
std::optional<net::HttpRequest> read_http(std::string_view input, std::size_t piece_size) {
  constexpr std::size_t kMaxBody = 200;
  net::HttpRequest request;
  net::HttpParser parser(request);
  std::string unread;
  for (std::size_t at = 0; at < input.size() && !parser.has_all(); at += piece_size) {
    unread += input.substr(at, piece_size);
    if (!parser.has_head() && !parser.feed(unread).ok()) return std::nullopt;
    if (!parser.has_head()) continue;
    if (!parser.allow_body(kMaxBody).ok() || !parser.feed(unread).ok()) return std::nullopt;
    require(request.body.size() <= kMaxBody);
  }
  return parser.has_all() ? std::optional(request) : std::nullopt;
}

// How a request is cut into packets does not change what it says.
void check_http(std::string_view input) {
  const auto whole = read_http(input, input.size());
  const auto cut = read_http(input, 7);
  if (!whole || !cut) return;
  require(std::tie(whole->method, whole->path, whole->query, whole->headers, whole->body) ==
          std::tie(cut->method, cut->path, cut->query, cut->headers, cut->body));
  require(!whole->header("content-length") || !whole->header("transfer-encoding"));
}

// The library's own reader and writer are the oracle.
void check_json(std::string_view input) {
  std::string quoted;
  mcp::append_quoted(quoted, input);
  require(quoted == Json(input).dump(-1, ' ', false, Json::error_handler_t::replace));

  const auto message = mcp::parse_json(input);
  if (!message.ok()) {
    require(!Json::accept(input) || message.status().message().find("nests") != std::string::npos);
    return;
  }
  mcp::dump(*message);
  mcp::array_literal(*message);
  if (!message->is_structured()) return;
  require(Json::parse(*mcp::parameter_text(*message)) == Json::parse(input));
}

void request(std::string_view input) {
  check_http(input);
  check_json(input);
}

Seeds seeds() {
  const Json arguments = {{"sql", "select $1"}, {"params", {1, -2.5, nullptr, {"é\n", true}}}};
  const std::string call = mcp::dump({{"jsonrpc", "2.0"},
                                      {"id", 1},
                                      {"method", "tools/call"},
                                      {"params", {{"name", "run_sql"}, {"arguments", arguments}}}});
  const std::string head =
      "POST /mcp?a=b HTTP/1.1\r\nHost: localhost\r\nAccept: a\r\nAccept: b\r\n";
  return {call,
          R"([12345678901234567890123, 0.12345678901234567890e-7, "\ud83d\ude00", {"a":1,"a":{}}])",
          std::string(mcp::kMaxNesting, '[') + std::string(mcp::kMaxNesting, ']'),
          head + "Content-Length: " + std::to_string(call.size()) + "\r\n\r\n" + call,
          head + "Transfer-Encoding: chunked\r\n\r\n2;x=\"y\"\r\n{}\r\n0\r\nTrailer: 1\r\n\r\n",
          "GET / HTTP/1.0\r\nConnection: keep-alive, Upgrade\r\nFolded: a\r\n b\r\n\r\n"};
}

}  // namespace
}  // namespace pgtether::fuzz

PGTETHER_FUZZ(pgtether::fuzz::request, pgtether::fuzz::seeds)
