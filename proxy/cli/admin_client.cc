#include "proxy/cli/admin_client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <csignal>
#include <cstdio>
#include <memory>
#include <utility>

#include "proxy/cli/table.h"
#include "proxy/net/peer.h"

namespace pgtether::cli {
namespace {

using net::Async;

constexpr Duration kPatience = std::chrono::seconds(15);
constexpr Bytes kLargestAnswer = megabytes(256);

Async<absl::Status> connect(net::Loop& loop, Endpoint endpoint, net::Peer& proxy) {
  if (endpoint.host == "*") endpoint.host = "localhost";
  const auto addresses = co_await net::resolve(loop, endpoint);
  if (!addresses.ok()) co_return addresses.status();
  absl::Status status = absl::UnavailableError("the host has no address");
  for (const net::SocketAddress& address : *addresses) {
    absl::StatusOr<net::Socket> socket = co_await net::Socket::connect(loop, address);
    status = socket.status();
    if (!socket.ok()) continue;
    proxy.stream = net::Stream(*std::move(socket));
    break;
  }
  co_return status;
}

// The proxy has to show the very certificate that the configuration names, whatever its address.
// If it asks for one in return, it is shown the same.
Async<absl::Status> encrypt(const ListenerTls& tls, net::Stream& stream) {
  const Profile unverified{.tls = {.mode = SslMode::kRequire,
                                   .cert = tls.client_ca.empty() ? "" : tls.cert,
                                   .key = tls.key,
                                   .sni = false}};
  const auto context = net::TlsContext::towards_server(unverified);
  if (!context.ok()) co_return context.status();
  const net::TlsContext for_http = context->without_alpn();
  const absl::Status status = co_await stream.start_tls(for_http);
  if (!status.ok()) co_return status;

  const std::unique_ptr<BIO, decltype(&BIO_free)> file(BIO_new_file(tls.cert.c_str(), "r"),
                                                       BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> expected(
      file ? PEM_read_bio_X509(file.get(), nullptr, nullptr, nullptr) : nullptr, X509_free);
  const X509* shown = SSL_get0_peer_certificate(stream.tls());
  const bool same = expected && shown != nullptr && X509_cmp(expected.get(), shown) == 0;
  co_return same ? status : absl::PermissionDeniedError("its certificate is not that of tls.cert");
}

Async<absl::Status> exchange(net::Loop& loop, const Config& config, std::string request,
                             std::string& response) {
  net::Peer proxy;
  absl::Status status = co_await connect(loop, *config.http, proxy);
  if (status.ok() && !config.tls.cert.empty()) {
    status = co_await encrypt(config.tls, proxy.stream);
  }
  if (status.ok()) status = co_await proxy.send(std::move(request));
  if (!status.ok()) co_return status;
  while (status.ok() && proxy.input.size() < kLargestAnswer.value) {
    status = co_await proxy.receive();
  }
  response = std::move(proxy.input);
  co_return absl::OkStatus();
}

net::Task stop_after(net::Loop& loop, Async<absl::Status> work, absl::Status& status) {
  status = co_await work;
  loop.stop();
}

absl::StatusOr<std::string> fetch(const Config& config, std::string request) {
  std::signal(SIGPIPE, SIG_IGN);
  net::Loop loop;
  std::string response;
  absl::Status status;
  const net::Task task = stop_after(
      loop, net::within(loop, kPatience, exchange(loop, config, std::move(request), response)),
      status);
  loop.run();
  if (!status.ok()) return status;
  if (!response.starts_with("HTTP/1.1 ") || response.find("\r\n\r\n") == std::string::npos) {
    return absl::UnavailableError("what answers there does not speak HTTP");
  }
  return response;
}

}  // namespace

int call_proxy(const Request& request, const std::string& action, const std::string& body,
               const std::function<std::string(const std::string&)>& show) {
  const absl::StatusOr<Config> config = config::load(request.sources);
  if (!config.ok()) return fail(config.status(), kExitUsage);
  if (!config->http || config->admin_token.empty()) {
    say(action +
        " needs the running proxy's http and admin_token; give its --config FILE, or "
        "--http ADDRESS and --admin-token-file FILE");
    return kExitUsage;
  }
  const auto response = fetch(
      *config,
      fmt::format("{} /admin/{} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n"
                  "Connection: close\r\nContent-Length: {}\r\n\r\n{}",
                  body.empty() ? "GET" : "POST", action, config->admin_token, body.size(), body));
  if (!response.ok()) {
    say(fmt::format("cannot reach the proxy at {}: {}", to_string(*config->http),
                    std::string(response.status().message())));
    return kExitFailure;
  }
  const std::string answer = response->substr(response->find("\r\n\r\n") + 4);
  if (!response->starts_with("HTTP/1.1 200")) {
    const std::string cause(absl::StripPrefix(absl::StripAsciiWhitespace(answer), "pgtether: "));
    say(one_line(cause, 300));
    return kExitFailure;
  }
  try {
    std::fputs(show(answer).c_str(), stdout);
  } catch (const std::exception&) {
    say("cannot read the answer; it is not from this version of pgtether");
    return kExitFailure;
  }
  return 0;
}

}  // namespace pgtether::cli
