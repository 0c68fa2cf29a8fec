#include "proxy/net/loop.h"

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <cstdint>
#include <utility>

namespace pgtether::net {

// One thread does all of a loop's I/O, so that needs no locks.
Loop::Loop() : context_(std::make_unique<asio::io_context>(ASIO_CONCURRENCY_HINT_UNSAFE_IO)) {}

Loop::~Loop() = default;

void Loop::run() {
  const auto keep_running = asio::make_work_guard(*context_);
  context_->run();
}

void Loop::stop() { context_->stop(); }

void Loop::post(Callback callback) { asio::post(*context_, std::move(callback)); }

struct Timer::State {
  explicit State(Loop& loop) : timer(loop.context()) {}

  asio::basic_waitable_timer<Instant::clock, asio::wait_traits<Instant::clock>,
                             asio::io_context::executor_type>
      timer;
  Callback callback;
  // A wait that has already ended cannot be cancelled, so it has to be recognised as stale.
  std::uint64_t starts = 0;
};

Timer::Timer(Loop& loop) : state_(std::make_shared<State>(loop)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): Asio has no way for a timer's cancel to fail.
Timer::~Timer() {
  ++state_->starts;
  state_->timer.cancel();
}

void Timer::start(Instant::duration delay, Callback callback) {
  state_->callback = std::move(callback);
  state_->timer.expires_after(delay);
  state_->timer.async_wait([state = state_, start = ++state_->starts](std::error_code) {
    if (start == state->starts) std::exchange(state->callback, nullptr)();
  });
}

}  // namespace pgtether::net
