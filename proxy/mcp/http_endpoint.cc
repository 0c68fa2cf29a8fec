// The Streamable HTTP transport.

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "proxy/mcp/bearer.h"
#include "proxy/mcp/rpc.h"
#include "proxy/mcp/transports.h"
#include "proxy/net/http.h"

namespace pgtether::mcp {
namespace {

using net::HttpExchange;
using net::HttpRequest;
using net::HttpResponse;

constexpr std::string_view kEventStream = "text/event-stream";

std::string as_event(std::string_view message) {
  return fmt::format("event: message\ndata: {}\n\n", message);
}

HttpResponse with_header(HttpResponse response, std::string name, std::string value) {
  response.headers.emplace_back(std::move(name), std::move(value));
  return response;
}

bool mentions(const HttpRequest& request, std::string_view header, std::string_view word) {
  return request.header(header).value_or("").find(word) != std::string_view::npos;
}

std::optional<std::string> decoded(std::optional<std::string_view> value) {
  constexpr std::string_view kOpening = "=?base64?";
  constexpr std::string_view kClosing = "?=";
  if (!value) return std::nullopt;
  if (!value->starts_with(kOpening) || !value->substr(kOpening.size()).ends_with(kClosing)) {
    return std::string(*value);
  }
  return protocol::from_base64(
      value->substr(kOpening.size(), value->size() - kOpening.size() - kClosing.size()));
}

// A gateway may have acted on the headers, so they must say what the body says.
std::optional<Response> check_headers(const HttpRequest& request, const Json& message) {
  const Json& id = member(message, "id");
  const std::optional<std::string_view> announced = request.header("mcp-protocol-version");
  const auto mismatch = [&](std::string_view header) {
    return Response::failure(
        id, RpcError::kHeaderMismatch,
        fmt::format("Header mismatch: {} is missing, or differs from the body", header));
  };
  if (revision_of(message).is_null()) {
    if (!announced || is_initialize_revision(*announced)) return std::nullopt;
    if (announced != kStatelessRevision) return unsupported_revision(id, *announced);
    if (id.is_null() && !message.is_array()) return std::nullopt;
    return missing_meta(id);
  }
  if (announced != text_of(revision_of(message))) return mismatch("MCP-Protocol-Version");
  if (announced != kStatelessRevision || id.is_null()) return std::nullopt;

  const std::string_view method = text_of(member(message, "method"));
  if (request.header("mcp-method") != method) return mismatch("Mcp-Method");
  const std::string_view name = text_of(member(member(message, "params"), "name"));
  if (method == "tools/call" && decoded(request.header("mcp-name")) != name) {
    return mismatch("Mcp-Name");
  }
  return std::nullopt;
}

// Clients of the older revisions take any status but 200 for a failure of the transport.
int status_of(const Response& response, bool stateless) {
  if (response.start.empty()) return 202;
  if (!response.error) return 200;
  if (response.error == RpcError::kMethodNotFound) return stateless ? 404 : 200;
  return stateless || response.error != RpcError::kInvalidParams ? 400 : 200;
}

HttpResponse to_http(Response response, bool stateless) {
  // A request has to get JSON or a stream, and one that was cancelled may get no message.
  if (response.cancelled) return {200, std::string(kEventStream)};
  const int status = status_of(response, stateless);
  return {status, response.start.empty() ? "" : "application/json", std::move(response).line()};
}

// A bucket that holds one second's worth of requests.
class RateLimit {
 public:
  bool admit(std::uint64_t per_second) {
    const Instant now = net::now();
    const auto rate = static_cast<double>(per_second);
    level_ = std::max(0.0, level_ - rate * std::chrono::duration<double>(now - checked_).count());
    checked_ = now;
    if (level_ + 1 > rate) return false;
    level_ += 1;
    return true;
  }

 private:
  double level_ = 0;
  Instant checked_;
};

class HttpEndpoint final : public net::HttpHandler {
 public:
  explicit HttpEndpoint(net::Worker& worker) : worker_(worker), dispatcher_(worker) {}

  Async<HttpResponse> handle(HttpExchange& exchange) override {
    if (auto refusal = exchange.check_provenance()) co_return *std::move(refusal);
    const HttpRequest& request = exchange.request();
    const Identity identity = co_await authenticate(exchange);
    if (identity.principal == nullptr) {
      co_return with_header(net::http_error(401, "send a principal's secret as the bearer token"),
                            "WWW-Authenticate", "Bearer");
    }
    if (!rates_[identity.principal->name].admit(identity.config().http_rate_limit)) {
      co_return with_header(net::http_error(429, "the requests exceed http_rate_limit"),
                            "Retry-After", "1");
    }
    // There is no stream to open, and no session to delete.
    if (request.method != "POST") {
      co_return with_header(net::http_error(405, "use POST"), "Allow", "POST");
    }
    if (!mentions(request, "content-type", "application/json")) {
      co_return net::http_error(415, "the Content-Type must be application/json");
    }
    std::optional<HttpResponse> refusal = co_await exchange.read_body(kMaxRequestSize);
    if (refusal) co_return *std::move(refusal);
    co_return co_await answer(exchange, identity);
  }

 private:
  Async<Identity> authenticate(const HttpExchange& exchange) {
    net::Throttle& throttle = worker_.commons().throttle;
    const net::Visitor visitor{.address = exchange.caller().address};
    const std::string_view token = exchange.bearer_token();
    if (token.empty()) co_return Identity();
    co_await throttle.wait_turn(worker_.loop(), visitor);

    Identity identity{worker_.runtime(), bearers_.find(worker_.runtime(), token), visitor.address};
    // It has expired, or its `match` leaves this address out.
    if (identity.principal != nullptr && identity.profiles().empty()) identity.principal = nullptr;
    if (identity.principal == nullptr) {
      throttle.note_failure(visitor);
      spdlog::warn("a bearer token from {} was refused", describe(exchange.caller()));
    }
    co_return identity;
  }

  // Clients without one share their request ids, so none of them may cancel by id. No header can
  // hold a line break.
  std::string session_of(const HttpRequest& request) {
    const std::optional<std::string_view> id = request.header("mcp-session-id");
    return id ? std::string(*id) : fmt::format("{}\n", ++sessionless_);
  }

  Async<HttpResponse> answer(HttpExchange& exchange, const Identity& identity) {
    const HttpRequest& request = exchange.request();
    absl::StatusOr<Json> message = parse_json(request.body);
    if (!message.ok()) co_return to_http(unreadable(message.status()), false);
    if (auto refusal = check_headers(request, *message))
      co_return to_http(*std::move(refusal), true);
    const bool stateless = is_stateless(*message);
    const bool initializes = member(*message, "method") == "initialize";

    const Channel channel{identity, session_of(request), [&](std::string_view notification) {
                            if (!mentions(request, "accept", kEventStream)) return;
                            exchange.stream(kEventStream, as_event(notification));
                          }};
    net::Wakeup hung_up;
    const Task watcher = exchange.watch_for_hangup(hung_up.callback());
    std::optional<Response> response =
        co_await net::unless(hung_up, dispatcher_.answer(channel, *std::move(message)));
    if (!response) co_return net::http_error(400, "the client hung up, which cancels its request");
    if (exchange.streaming()) {
      const std::string line = std::move(*response).line();
      co_return HttpResponse{.body = line.empty() ? "" : as_event(line)};
    }
    const bool opens_session = initializes && !response->error;
    HttpResponse reply = to_http(*std::move(response), stateless);
    // It carries no state, and only keeps one client's cancel from another's request.
    if (opens_session) reply.headers.emplace_back("Mcp-Session-Id", new_operation_id());
    co_return reply;
  }

  net::Worker& worker_;
  Dispatcher dispatcher_;
  Bearers bearers_;
  std::map<std::string, RateLimit> rates_;
  std::uint64_t sessionless_ = 0;
};

}  // namespace

std::unique_ptr<net::HttpHandler> make_http_endpoint(net::Worker& worker) {
  return std::make_unique<HttpEndpoint>(worker);
}

}  // namespace pgtether::mcp
