#include "proxy/net/local_client.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include <utility>

namespace pgtether::net {

using protocol::Header;
using protocol::kHeaderSize;
using protocol::take;

namespace {

Violation too_large_to_hold(Bytes size) {
  return {
      Code::kRowTooWide,
      fmt::format("pgtether: a row or notice of {} bytes exceeds the {} that MCP allows for one; "
                  "select fewer columns, or shorten wide ones with left()",
                  size.value, to_string(LocalClient::kLargestMessage)),
      LocalClient::kLargestMessage.value, size.value};
}

}  // namespace

LocalClient::LocalClient(Boarding& boarding)
    : loop_(boarding.berth.worker.loop()),
      report_{.trace_id = session::trace_id(boarding.setup->trace_seed, 0)},
      tether_(std::move(boarding.berth), *std::move(boarding.setup), *this) {}

Task LocalClient::start() {
  return until_ready([](char, std::string_view) {}, [this] { tether_.start(); });
}

Task LocalClient::exchange(std::string_view messages, Listener listener) {
  report_.aside_values.clear();
  report_.violation.reset();
  return until_ready(std::move(listener), [this, messages] { tether_.on_client_bytes(messages); });
}

void LocalClient::send_aside(std::string_view sql) {
  if (!ended_) tether_.send_aside(sql);
}

Task LocalClient::close() {
  paused_ = false;
  Wakeup closed;
  on_ready_ = closed.callback();
  tether_.on_client_closed();
  if (!ended_) co_await closed;
}

Task LocalClient::until_ready(Listener listener, Callback prompt) {
  answered_ = false;
  if (ended_) co_return;
  Wakeup ready;
  listener_ = std::move(listener);
  on_ready_ = ready.callback();
  // The listener refers to the caller's variables, which go if the caller is abandoned.
  const absl::Cleanup forget = [this] { listener_ = nullptr; };
  prompt();
  if (on_ready_) co_await ready;
}

void LocalClient::resume() {
  if (std::exchange(paused_, false)) tether_.on_progress();
}

void LocalClient::take_leave() {
  answered_ = true;
  tether_.take_leave();
  wake();
}

void LocalClient::hang_up() {
  hung_up_ = true;
  tether_.on_client_closed();
}

void LocalClient::deliver(session::Outbox& output) {
  if (paused_) return;
  // The listener may make the session say more, which must not move what is being read.
  const session::Outbox taken = std::exchange(output, {});
  for (const std::string_view piece : taken.pieces()) split(piece);
}

void LocalClient::split(std::string_view bytes) {
  const auto size_of = [](std::string_view start) {
    return start.size() < kHeaderSize ? kHeaderSize : Header::at(&start.front()).message_size();
  };
  while (!bytes.empty() && !hung_up_) {
    if (partial_.empty() && bytes.size() >= size_of(bytes)) {
      pass_on(take(bytes, size_of(bytes)));
      continue;
    }
    partial_.append(take(bytes, size_of(partial_) - partial_.size()));
    if (partial_.size() == size_of(partial_)) pass_on(std::exchange(partial_, {}));
    if (const Bytes size{size_of(partial_)}; size > kLargestMessage) {
      tether_.report_violation(too_large_to_hold(size));
      hang_up();
    }
  }
}

void LocalClient::pass_on(std::string_view message) {
  if (!listener_ || answered_) return;
  listener_(message[0], message.substr(kHeaderSize));
  if (message[0] != protocol::backend::kReadyForQuery) return;
  answered_ = true;
  wake();
}

void LocalClient::on_ended() {
  ended_ = true;
  paused_ = false;
  deliver(tether_.undelivered());
  wake();
}

void LocalClient::on_violation(const Violation& violation, std::string_view trace_id) {
  report_.violation = violation;
  report_.trace_id = trace_id;
}

// Later, because the waiter may destroy the tether that is calling.
void LocalClient::wake() {
  if (on_ready_) loop_.post(std::exchange(on_ready_, nullptr));
}

}  // namespace pgtether::net
