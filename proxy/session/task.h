#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <utility>

#include "proxy/session/frames.h"

namespace pgtether::session {

// Where a coroutine leaves what it returns.
template <typename T>
class Returned {
 public:
  void return_value(T value) { value_.emplace(std::move(value)); }
  T take() { return *std::move(value_); }

 private:
  std::optional<T> value_;
};

template <>
class Returned<void> {
 public:
  void return_void() {}
  void take() {}
};

// A step that may have to wait. It starts at once, and resumes whoever awaits it when it ends.
// Destroying it abandons it, with every step that it is waiting for.
//
// g++ 12 miscompiles `if (co_await …)`, and braced lists or lambdas inside a co_await expression.
// So results, and arguments of those kinds, are named first. scripts/lint checks this.
template <typename T>
class [[nodiscard]] Async {
 public:
  // NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
  struct promise_type : Returned<T> {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    // Not an aggregate, or the compiler would fill it from the coroutine's arguments.
    promise_type() = default;

    // NOLINTNEXTLINE(misc-new-delete-overloads): the sized delete below is its partner.
    static void* operator new(std::size_t size) { return frames::take(size); }
    static void operator delete(void* frame, std::size_t size) { frames::give_back(frame, size); }

    Async get_return_object() { return Async(Handle::from_promise(*this)); }
    std::suspend_never initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
  };
  // NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

  Async(Async&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Async& operator=(Async&&) = delete;
  ~Async() {
    if (handle_) handle_.destroy();
  }

  [[nodiscard]] bool await_ready() const { return handle_.done(); }
  void await_suspend(std::coroutine_handle<> caller) { handle_.promise().caller = caller; }
  T await_resume() { return handle_.promise().take(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;

  explicit Async(Handle handle) : handle_(handle) {}

  Handle handle_;
};

using Task = Async<void>;

}  // namespace pgtether::session
