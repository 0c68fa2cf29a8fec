#include "proxy/net/socket.h"

#include <netinet/tcp.h>

#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/local/stream_protocol.hpp>
#include <asio/post.hpp>
#include <cstring>
#include <utility>

#include "config/address.h"

namespace pgtether::net {
namespace {

using Protocol = asio::generic::stream_protocol;
using Executor = asio::io_context::executor_type;

template <typename AsioEndpoint>
SocketAddress address_of(const AsioEndpoint& endpoint) {
  return {reinterpret_cast<const char*>(endpoint.data()), endpoint.size()};
}

std::optional<asio::ip::address_v6> ip_address_of(const Protocol::endpoint& generic) {
  const int family = generic.protocol().family();
  if (family != AF_INET && family != AF_INET6) return std::nullopt;
  asio::ip::tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), generic.data(), generic.size());
  const asio::ip::address address = endpoint.address();
  return address.is_v6() ? address.to_v6() : make_address_v6(asio::ip::v4_mapped, address.to_v4());
}

bool is_loopback(const asio::ip::address_v6& address) {
  return address.is_v4_mapped() ? make_address_v4(asio::ip::v4_mapped, address).is_loopback()
                                : address.is_loopback();
}

Transfer transfer(std::size_t size, std::error_code error) {
  return {size, error && error != asio::error::would_block};
}

}  // namespace

std::string describe(const Caller& caller) {
  return caller.address ? to_string(Network{*caller.address, 128}) : "a Unix socket";
}

// Shared with the handlers, which can outlive the Socket.
struct Socket::State {
  struct Wait {
    void call() {
      if (callback) std::exchange(callback, nullptr)();
    }

    void end() {
      armed = false;
      call();
    }

    Callback callback;
    bool armed = false;
    bool muted = false;
  };

  explicit State(Loop& home) : loop(home), socket(home.context()) {}

  Wait& wait(Ready ready) {
    if (ready == Ready::kToRead) return to_read;
    if (!to_write) to_write = std::make_unique<Wait>();
    return *to_write;
  }

  // During a pause, each piece that arrives would otherwise wake the loop, only to be ignored.
  void mute(bool wanted) {
    constexpr int kPlenty = 256 * 1024;
    if (std::exchange(to_read.muted, wanted) == wanted) return;
    std::error_code ignored;
    socket.set_option(asio::socket_base::receive_low_watermark(wanted ? kPlenty : 1), ignored);
  }

  Loop& loop;
  asio::basic_stream_socket<Protocol, Executor> socket;
  Wait to_read;
  // Made when they are first needed, since most sockets never pause or fill up.
  std::unique_ptr<Wait> to_write;
  std::unique_ptr<Timer> pause;
};

// After a failure here, each read and write fails too.
Socket::Socket(Loop& loop, Descriptor connected) : state_(std::make_shared<State>(loop)) {
  std::error_code error;
  state_->socket.assign(Protocol(AF_UNSPEC, 0), connected.get(), error);
  if (error) return;
  connected.release();
  state_->socket.non_blocking(true, error);
}

Socket& Socket::operator=(Socket&& other) noexcept {
  const Socket old(std::move(*this));
  state_ = std::move(other.state_);
  return *this;
}

Socket::~Socket() {
  if (!state_) return;
  forget_callbacks();
  std::error_code ignored;
  state_->socket.close(ignored);
}

Async<absl::StatusOr<Socket>> Socket::connect(Loop& loop, SocketAddress address) {
  Socket result;
  result.state_ = std::make_shared<State>(loop);
  const std::shared_ptr<State> state = result.state_;
  const Protocol::endpoint endpoint(address.data(), address.size());

  Wakeup connected;
  const auto error = std::make_shared<std::error_code>();
  state->socket.async_connect(endpoint,
                              [state, error, wake = connected.callback()](std::error_code outcome) {
                                *error = outcome;
                                wake();
                              });
  co_await connected;
  if (!*error) state->socket.non_blocking(true, *error);
  if (*error) co_return absl::UnavailableError(error->message());
  if (ip_address_of(endpoint)) tune_tcp(result.number());
  co_return std::move(result);
}

Transfer Socket::read(std::span<char> buffer) {
  std::error_code error;
  const auto size = state_->socket.read_some(asio::buffer(buffer.data(), buffer.size()), error);
  return transfer(size, error);
}

Transfer Socket::peek(std::span<char> buffer) {
  std::error_code error;
  const auto size = state_->socket.receive(asio::buffer(buffer.data(), buffer.size()),
                                           asio::socket_base::message_peek, error);
  return transfer(size, error);
}

Transfer Socket::write(const std::array<std::string_view, 3>& pieces) {
  const std::array<asio::const_buffer, 3> buffers{asio::buffer(pieces[0]), asio::buffer(pieces[1]),
                                                  asio::buffer(pieces[2])};
  std::error_code error;
  const auto size = pieces[1].empty() ? state_->socket.write_some(buffers[0], error)
                                      : state_->socket.write_some(buffers, error);
  return transfer(size, error);
}

void Socket::shut_down_sending() {
  std::error_code ignored;
  state_->socket.shutdown(asio::socket_base::shutdown_send, ignored);
}

void Socket::when(Ready ready, Callback callback) {
  State::Wait& wait = state_->wait(ready);
  wait.callback = std::move(callback);
  if (std::exchange(wait.armed, true)) return;
  if (ready == Ready::kToRead) state_->mute(false);
  state_->socket.async_wait(
      ready == Ready::kToRead ? asio::socket_base::wait_read : asio::socket_base::wait_write,
      [state = state_, &wait](std::error_code) { wait.end(); });
}

void Socket::soon(Ready ready, Callback callback) {
  State::Wait& wait = state_->wait(ready);
  wait.callback = std::move(callback);
  asio::post(state_->socket.get_executor(), [state = state_, &wait] { wait.call(); });
}

void Socket::put_off_reading(std::chrono::microseconds pause) {
  if (pause.count() == 0 || std::exchange(state_->to_read.armed, true)) return;
  state_->mute(true);
  if (!state_->pause) state_->pause = std::make_unique<Timer>(state_->loop);
  state_->pause->start(pause, [state = state_.get()] { state->to_read.end(); });
}

void Socket::forget_callbacks() {
  state_->to_read.callback = nullptr;
  if (state_->to_write) state_->to_write->callback = nullptr;
}

Caller Socket::caller() const {
  std::error_code error;
  const Protocol::endpoint remote = state_->socket.remote_endpoint(error);
  // It has hung up already. No address of all zeros belongs to anyone.
  if (error) return {.address = IpAddress{}};
  if (const auto address = ip_address_of(remote)) {
    const bool local =
        is_loopback(*address) || address == ip_address_of(state_->socket.local_endpoint(error));
    return {.address = address->to_bytes(), .on_this_machine = local};
  }
  ucred peer{};
  socklen_t size = sizeof(peer);
  const bool known = getsockopt(number(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return {.on_this_machine = true, .is_own_user = known && peer.uid == geteuid()};
}

int Socket::number() const { return state_->socket.native_handle(); }

Descriptor Socket::release() {
  forget_callbacks();
  state_->mute(false);
  std::error_code ignored;
  return Descriptor(state_->socket.release(ignored));
}

Async<absl::StatusOr<std::vector<SocketAddress>>> resolve(Loop& loop, Endpoint endpoint) {
  using Resolver = asio::ip::basic_resolver<asio::ip::tcp, Executor>;

  std::vector<SocketAddress> addresses;
  std::error_code not_numeric;
  const asio::ip::address numeric = asio::ip::make_address(endpoint.host, not_numeric);
  if (endpoint.is_unix()) {
    if (endpoint.socket_path.size() >= sizeof(sockaddr_un::sun_path)) {
      co_return absl::InvalidArgumentError("the socket's path is too long");
    }
    addresses.push_back(address_of(asio::local::stream_protocol::endpoint(endpoint.socket_path)));
  } else if (!not_numeric) {
    addresses.push_back(address_of(asio::ip::tcp::endpoint(numeric, endpoint.port)));
  } else {
    const auto answer = std::make_shared<std::pair<std::error_code, Resolver::results_type>>();
    Wakeup answered;
    Resolver resolver(loop.context());
    resolver.async_resolve(
        endpoint.host, std::to_string(endpoint.port), Resolver::numeric_service,
        [answer, wake = answered.callback()](std::error_code error, Resolver::results_type found) {
          *answer = {error, std::move(found)};
          wake();
        });
    co_await answered;
    if (answer->first) co_return absl::UnavailableError(answer->first.message());
    for (const auto& entry : answer->second) addresses.push_back(address_of(entry.endpoint()));
  }
  co_return addresses;
}

void tune_tcp(int socket) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket, level, option, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 6);
}

}  // namespace pgtether::net
