#include "proxy/net/listener.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/ip/v6_only.hpp>
#include <asio/local/stream_protocol.hpp>
#include <cstring>
#include <filesystem>
#include <set>

#include "proxy/net/socket.h"

namespace pgtether::net {
namespace {

namespace fs = std::filesystem;
using Protocol = asio::generic::stream_protocol;
using Executor = asio::io_context::executor_type;
using Connection = asio::basic_stream_socket<Protocol, Executor>;

std::set<asio::ip::address> addresses_of(Loop& loop, const std::string& host,
                                         std::error_code& error) {
  if (host == "*") return {asio::ip::address_v4::any(), asio::ip::address_v6::any()};
  std::set<asio::ip::address> addresses;
  asio::ip::basic_resolver<asio::ip::tcp, Executor> resolver(loop.context());
  for (const auto& entry : resolver.resolve(host, "0", decltype(resolver)::passive, error)) {
    addresses.insert(entry.endpoint().address());
  }
  return addresses;
}

// A process that was killed leaves its socket file behind.
void remove_if_dead(Loop& loop, const std::string& path) {
  std::error_code error;
  if (!fs::is_socket(path, error)) return;
  Connection(loop.context()).connect(asio::local::stream_protocol::endpoint(path), error);
  if (error == asio::error::connection_refused) fs::remove(path, error);
}

}  // namespace

class Listener::Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  explicit Acceptor(Listener& owner)
      : owner_(owner), acceptor_(owner.loop_.context()), pause_(owner.loop_) {}

  std::error_code listen(const Protocol::endpoint& endpoint) {
    const int family = endpoint.protocol().family();
    std::error_code error;
    acceptor_.open(endpoint.protocol(), error);
    if (error) return error;
    fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    // Accepted sockets inherit this.
    if (family != AF_UNIX) tune_tcp(acceptor_.native_handle());
    acceptor_.set_option(asio::socket_base::reuse_address(true), error);
    if (family == AF_INET6) acceptor_.set_option(asio::ip::v6_only(true), error);
    if (!error) acceptor_.bind(endpoint, error);
    if (!error) acceptor_.listen(asio::socket_base::max_listen_connections, error);
    if (!error) acceptor_.non_blocking(true, error);
    if (!error) wait();
    return error;
  }

  [[nodiscard]] std::uint16_t port() const {
    const Protocol::endpoint generic = acceptor_.local_endpoint();
    asio::ip::tcp::endpoint endpoint;
    std::memcpy(endpoint.data(), generic.data(), generic.size());
    return endpoint.port();
  }

  void close() {
    std::error_code ignored;
    acceptor_.close(ignored);
  }

 private:
  void wait() {
    acceptor_.async_wait(asio::socket_base::wait_read,
                         [self = shared_from_this()](std::error_code) { self->accept(); });
  }

  // Asio would tie the new socket to this loop, and it may be meant for another.
  void accept() {
    constexpr std::chrono::milliseconds kPause{100};

    if (!acceptor_.is_open()) return;
    if (!owner_.lobby_.make_room()) {
      pause_.start(Lobby::kPause, [this] { wait(); });
      return;
    }
    const int number = accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC);
    const int cause = number < 0 ? errno : 0;
    if (cause == EMFILE || cause == ENFILE || cause == ENOBUFS || cause == ENOMEM) {
      if (!std::exchange(starved_, true)) {
        spdlog::error("cannot accept connections for now: {}",
                      std::system_category().message(cause));
      }
      pause_.start(kPause, [this] { wait(); });
      return;
    }
    starved_ = false;
    if (number >= 0) owner_.handler_(Descriptor(number));
    wait();
  }

  // It exists for as long as the acceptor is open.
  Listener& owner_;
  asio::basic_socket_acceptor<Protocol, Executor> acceptor_;
  Timer pause_;
  bool starved_ = false;
};

absl::StatusOr<std::unique_ptr<Listener>> Listener::open(Loop& loop, const Endpoint& endpoint,
                                                         Lobby& lobby, Handler handler) {
  auto listener = std::make_unique<Listener>(loop, lobby, std::move(handler));
  const std::error_code error =
      endpoint.is_unix() ? listener->listen_on_file(endpoint) : listener->listen_on_host(endpoint);
  if (!error) return listener;
  return absl::UnavailableError(
      fmt::format("cannot listen on {}: {}", to_string(endpoint), error.message()));
}

std::error_code Listener::listen_on_file(const Endpoint& endpoint) {
  const std::string& path = endpoint.socket_path;
  if (path.size() >= sizeof(sockaddr_un::sun_path)) return asio::error::name_too_long;
  remove_if_dead(loop_, path);
  auto acceptor = std::make_shared<Acceptor>(*this);
  std::error_code error = acceptor->listen(asio::local::stream_protocol::endpoint(path));
  if (error) return error;
  acceptors_.push_back(std::move(acceptor));
  endpoints_.push_back(endpoint);
  // As PostgreSQL does: the folder's permissions say who may connect.
  fs::permissions(path, fs::perms::all, error);
  return error;
}

std::error_code Listener::listen_on_host(Endpoint endpoint) {
  std::error_code error;
  for (const asio::ip::address& address : addresses_of(loop_, endpoint.host, error)) {
    auto acceptor = std::make_shared<Acceptor>(*this);
    error = acceptor->listen(asio::ip::tcp::endpoint(address, endpoint.port));
    // Many machines name an IPv6 address that they do not have.
    if (error == asio::error::address_family_not_supported ||
        error == std::error_code(EADDRNOTAVAIL, asio::system_category())) {
      continue;
    }
    if (error) return error;
    endpoint = {.host = address.to_string(), .port = acceptor->port()};
    acceptors_.push_back(std::move(acceptor));
    endpoints_.push_back(endpoint);
  }
  return acceptors_.empty() ? error : std::error_code();
}

Listener::~Listener() {
  for (const auto& acceptor : acceptors_) acceptor->close();
  for (const Endpoint& endpoint : endpoints_) {
    if (endpoint.is_unix()) unlink(endpoint.socket_path.c_str());
  }
}

}  // namespace pgtether::net
