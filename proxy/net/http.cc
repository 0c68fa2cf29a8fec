#include "proxy/net/http.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include "config/address.h"
#include "config/principals.h"

namespace pgtether::net {
namespace {

// Longer than clients keep an idle connection, so that they close first and lose no request.
constexpr Duration kHeadTime = std::chrono::seconds(75);
constexpr Duration kTransferTime = std::chrono::seconds(30);

std::string head_of(const HttpResponse& response, bool has_length, bool keeps_alive) {
  // The reason phrase may be empty, and clients go by the number.
  std::string head =
      fmt::format("HTTP/1.1 {} \r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n",
                  response.status);
  const auto add = [&](std::string_view name, const auto& value) {
    fmt::format_to(std::back_inserter(head), "{}: {}\r\n", name, value);
  };
  if (!response.content_type.empty()) add("Content-Type", response.content_type);
  if (has_length) add("Content-Length", response.body.size());
  add("Connection", keeps_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : response.headers) add(name, value);
  return head + "\r\n";
}

std::string host_in(std::string_view authority) {
  const std::string_view host = authority.starts_with('[')
                                    ? authority.substr(1, authority.find(']') - 1)
                                    : authority.substr(0, authority.find(':'));
  return absl::AsciiStrToLower(std::string(host));
}

bool is_named_in(const Config& config, const std::string& host) {
  return is_local({.host = host}) || matches_any_pattern(config.http_hosts, host);
}

Async<absl::Status> accept_tls(Stream& client, TlsContext context) {
  const bool wanted = co_await client.opens_with_tls();
  absl::Status status;
  if (wanted) status = co_await client.start_tls(context);
  co_return status;
}

}  // namespace

HttpResponse http_error(int status, std::string_view message) {
  return {status, "text/plain; charset=utf-8", fmt::format("pgtether: {}\n", message)};
}

std::optional<HttpResponse> HttpExchange::check_provenance() const {
  const Config& config = worker_.runtime()->config();
  if (config.tls.required() && caller_.address && client_.stream.tls() == nullptr) {
    return http_error(403, "TLS is required; use https://");
  }
  // Only a name can be rebound.
  const std::string_view authority = request_.header("host").value_or("");
  const std::string host = host_in(authority);
  const bool listens_there = config.http && absl::EqualsIgnoreCase(host, config.http->host);
  if (host.empty() || !(parse_ip_address(host) || is_named_in(config, host) || listens_there)) {
    return http_error(403, "this Host is not allowed; add its name to http_hosts");
  }
  const std::optional<std::string_view> origin = request_.header("origin");
  if (!origin) return std::nullopt;
  const std::size_t slashes = origin->find("://");
  const std::string_view site =
      slashes == std::string_view::npos ? "" : origin->substr(slashes + 3);
  if (!site.empty() && (site == authority || is_named_in(config, host_in(site)))) {
    return std::nullopt;
  }
  return http_error(403, "this Origin is not allowed; add its host name to http_hosts");
}

std::string_view HttpExchange::bearer_token() const {
  constexpr std::string_view kScheme = "bearer ";
  std::string_view value = request_.header("authorization").value_or("");
  if (absl::AsciiStrToLower(std::string(protocol::take(value, kScheme.size()))) != kScheme)
    return {};
  protocol::take(value, value.find_first_not_of(' '));
  return value;
}

Async<absl::Status> HttpExchange::read_until(bool (HttpParser::*enough)() const) {
  absl::Status status = parser_.feed(client_.input);
  while (status.ok() && !(parser_.*enough)()) {
    status = co_await client_.receive();
    if (status.ok()) status = parser_.feed(client_.input);
  }
  co_return status;
}

Async<absl::Status> HttpExchange::read_head() {
  return within(worker_.loop(), kHeadTime, read_until(&HttpParser::has_head));
}

Async<std::optional<HttpResponse>> HttpExchange::read_body(Bytes max_size) {
  absl::Status status = parser_.allow_body(max_size.value);
  if (status.ok() && request_.header("expect")) {
    status = co_await client_.send("HTTP/1.1 100 Continue\r\n\r\n");
  }
  if (status.ok()) {
    status = co_await within(worker_.loop(), kTransferTime, read_until(&HttpParser::has_all));
  }
  if (status.ok()) co_return std::nullopt;
  if (absl::IsOutOfRange(status)) {
    co_return http_error(413, "the request's body exceeds " + to_string(max_size));
  }
  co_return http_error(absl::IsDeadlineExceeded(status) ? 408 : 400,
                       "cannot read the request's body: " + std::string(status.message()));
}

Task HttpExchange::watch_for_hangup(Callback on_hangup) {
  // Requests sent ahead wait in `input`. Past one head's worth, they wait in the socket.
  absl::Status status;
  while (status.ok() && client_.input.size() < HttpParser::kMaxHeadSize) {
    status = co_await client_.receive();
  }
  if (!status.ok()) worker_.loop().post(std::move(on_hangup));
}

void HttpExchange::stream(std::string_view content_type, std::string_view piece) {
  if (!std::exchange(streaming_, true)) {
    // This keeps nginx from holding pieces back.
    const HttpResponse start{.content_type = std::string(content_type),
                             .headers = {{"X-Accel-Buffering", "no"}}};
    output_.append(head_of(start, /*has_length=*/false, /*keeps_alive=*/false));
  }
  if (!output_.full()) output_.append(piece);
  client_.stream.write(output_);
}

Async<bool> HttpExchange::respond(HttpResponse response) {
  const bool keeps_alive =
      parser_.allows_another_request() && !streaming_ && worker_.phase() == Worker::Phase::kServing;
  if (!streaming_) output_.append(head_of(response, /*has_length=*/true, keeps_alive));
  if (request_.method != "HEAD") output_.forward(response.body);
  const absl::Status status = co_await within(worker_.loop(), kTransferTime, client_.send(output_));
  co_return status.ok() && keeps_alive;
}

Task serve_http_client(Worker& worker, Descriptor connection, HttpHandler& handler) {
  Peer client{Stream(Socket(worker.loop(), std::move(connection)))};
  const Caller caller = client.stream.socket().caller();
  absl::Status status;
  if (const TlsContext* tls = worker.runtime()->client_tls()) {
    status = co_await within(worker.loop(), kTransferTime,
                             accept_tls(client.stream, tls->without_alpn()));
  }

  for (bool again = status.ok(); again;) {
    HttpExchange exchange(worker, client, caller);
    status = co_await exchange.read_head();
    if (absl::IsCancelled(status) || absl::IsDeadlineExceeded(status)) co_return;

    const Activity::Token active = worker.commons().activity.begin();
    HttpResponse response;
    if (status.ok()) {
      response = co_await handler.handle(exchange);
    } else {
      response = http_error(absl::IsOutOfRange(status) ? 431 : 400,
                            "cannot read the request: " + std::string(status.message()));
    }
    again = co_await exchange.respond(std::move(response));
  }
  co_await client.part(worker.loop(), "");
}

}  // namespace pgtether::net
