#include "proxy/net/wire_client.h"

#include <spdlog/spdlog.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "proxy/net/log.h"
#include "proxy/net/reception.h"
#include "proxy/net/tether.h"

namespace pgtether::net {
namespace {

// Joins a client's socket to its session.
class WireEnd : private ClientEnd {
 public:
  WireEnd(Stream& client, Boarding& boarding, const Wakeup& ended)
      : client_(client),
        worker_(boarding.berth.worker),
        ended_(ended),
        tether_(std::move(boarding.berth), *std::move(boarding.setup), *this) {}

  // `greeting` goes ahead of all else, and `early` came behind the client's last login message.
  void start(std::string_view greeting, std::string_view early) {
    tether_.undelivered().prepend(greeting);
    tether_.start();
    if (!early.empty()) tether_.on_client_bytes(early);
  }

  std::string last_words() {
    tether_.undelivered().keep();
    return std::string(tether_.undelivered().pieces()[0]);
  }

 private:
  void deliver(session::Outbox& output) override {
    if (!client_.write(output)) {
      output.consume(output.size());
      // What it sent before it went is still to be read, unless the session has no room for it.
      if (!invited_) hang_up();
    } else if (!output.empty()) {
      client_.when(Ready::kToWrite, [this] { tether_.on_progress(); });
    }
  }

  void invite() override {
    if (gone_ || std::exchange(invited_, true)) return;
    client_.when(Ready::kToRead, [this] { read(); });
  }

  void on_ended() override {
    client_.socket().forget_callbacks();
    worker_.loop().post(ended_.callback());
  }

  void read() {
    invited_ = false;
    const std::span<char> buffer = worker_.buffer();
    const Transfer transfer = client_.read(buffer);
    if (transfer.closed) {
      hang_up();
    } else {
      tether_.on_client_bytes({buffer.data(), transfer.size});
    }
  }

  void hang_up() {
    if (!std::exchange(gone_, true)) tether_.on_client_closed();
  }

  Stream& client_;
  Worker& worker_;
  const Wakeup& ended_;
  bool invited_ = false;
  bool gone_ = false;
  Tether tether_;
};

// Null if the login fails. All that only a login needs is gone when this ends.
Async<std::unique_ptr<WireEnd>> log_in(Worker& worker, Peer& client, const Wakeup& ended) {
  std::optional<Reception> reception(std::in_place, worker, client);
  Boarding* boarding = co_await reception->run();
  if (boarding == nullptr) {
    std::string last_words = reception->last_words();
    reception.reset();
    co_await client.part(worker.loop(), std::move(last_words));
    co_return nullptr;
  }
  spdlog::debug("{} logged in", printable(boarding->berth.grant.holder().principal));
  boarding->setup->parameters.mark_all_unreported();
  auto end = std::make_unique<WireEnd>(client.stream, *boarding, ended);
  end->start(reception->last_words(), std::exchange(client.input, {}));
  client.input.shrink_to_fit();
  co_return end;
}

}  // namespace

Task serve_wire_client(Worker& worker, Descriptor connection) {
  Peer client{Stream(Socket(worker.loop(), std::move(connection)))};
  Wakeup ended;
  std::unique_ptr<WireEnd> end = co_await log_in(worker, client, ended);
  if (!end) co_return;
  co_await ended;
  // The last words are on their way before the session stops counting as active.
  Task parting = client.part(worker.loop(), end->last_words());
  end.reset();
  co_await parting;
}

}  // namespace pgtether::net
