#include "proxy/net/http_lobby.h"

#include <utility>

#include "proxy/net/http.h"

namespace pgtether::net {
namespace {

// Stands between one connection and the handler, to see whether its client gets in.
class HttpGuest final : public HttpHandler {
 public:
  HttpGuest(Worker& worker, HttpHandler& handler)
      : worker_(worker),
        handler_(handler),
        seat_(worker.commons().lobby.enter(worker.loop(), out_of_time_.callback())) {}

  Async<HttpResponse> handle(HttpExchange& exchange) override {
    return seat_ ? screen(exchange) : handler_.handle(exchange);
  }

  // Posts `close` if its time runs out first.
  Task watch(Callback close) {
    co_await out_of_time_;
    note_entry();
    if (seat_) worker_.loop().post(std::move(close));
  }

 private:
  Async<HttpResponse> screen(HttpExchange& exchange) {
    // Behind wrong tokens from the same address, it could wait for its turn without end.
    Timer timer(worker_.loop());
    timer.start(worker_.runtime()->config().login_timeout, out_of_time_.callback());
    request_ = &exchange.request();
    HttpResponse response = co_await handler_.handle(exchange);
    note_entry();
    request_ = nullptr;
    co_return response;
  }

  // No handler reads a body before it has accepted the token.
  void note_entry() {
    if (request_ != nullptr && !request_->body.empty()) seat_.reset();
  }

  Worker& worker_;
  HttpHandler& handler_;
  Wakeup out_of_time_;
  Lobby::Seat seat_;
  const HttpRequest* request_ = nullptr;
};

Task call_after(Loop& loop, Task work, Callback callback) {
  co_await work;
  loop.post(std::move(callback));
}

}  // namespace

Task serve_http_guest(Worker& worker, Descriptor connection, HttpHandler& handler) {
  HttpGuest guest(worker, handler);
  Wakeup over;
  const Task watching = guest.watch(over.callback());
  const Task serving = call_after(
      worker.loop(), serve_http_client(worker, std::move(connection), guest), over.callback());
  co_await over;
}

}  // namespace pgtether::net
