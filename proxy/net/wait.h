#pragma once

#include <absl/status/status.h>

#include <coroutine>
#include <memory>
#include <optional>
#include <utility>

#include "proxy/net/loop.h"
#include "proxy/session/task.h"

// From callbacks to coroutines. A coroutine is cancelled by being destroyed.
namespace pgtether::net {

using session::Async;
using session::Task;

// Lets a coroutine wait for a callback, which does nothing once this object is gone.
class Wakeup {
 public:
  Wakeup() = default;
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup() { state_->waiter = nullptr; }

  [[nodiscard]] Callback callback() const {
    return [state = state_] {
      state->called = true;
      if (state->waiter) std::exchange(state->waiter, nullptr).resume();
    };
  }

  [[nodiscard]] bool await_ready() const { return state_->called; }
  void await_suspend(std::coroutine_handle<> waiter) { state_->waiter = waiter; }
  void await_resume() const {}

 private:
  struct State {
    std::coroutine_handle<> waiter;
    bool called = false;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

Task sleep(Loop& loop, Instant::duration time);

// Waits for the first of two to end.
template <typename T>
struct Race {
  [[nodiscard]] bool await_ready() const { return work.await_ready() || wakeup.await_ready(); }
  void await_suspend(std::coroutine_handle<> waiter) const {
    work.await_suspend(waiter);
    wakeup.await_suspend(waiter);
  }
  void await_resume() const { wakeup.await_suspend(nullptr); }

  Async<T>& work;
  Wakeup& wakeup;
};

// The result of `work`, or nothing if `interruption` came first and it was abandoned.
template <typename T>
Async<std::optional<T>> unless(Wakeup& interruption, Async<T> work) {
  // A parameter would outlive the return.
  Async<T> running = std::move(work);
  const Race<T> race{running, interruption};
  co_await race;
  if (!running.await_ready()) co_return std::nullopt;
  co_return running.await_resume();
}

// The status of `work`, or DeadlineExceeded if it had to be abandoned.
Async<absl::Status> within(Loop& loop, Duration limit, Async<absl::Status> work);

}  // namespace pgtether::net
