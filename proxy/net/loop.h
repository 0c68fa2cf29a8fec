#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "rules/units.h"

namespace asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

// Asio stays behind loop.h, socket.h and listener.h, because each file that sees it takes many
// times longer to compile.
namespace pgtether::net {

using Callback = std::function<void()>;

inline Instant now() { return std::chrono::steady_clock::now(); }

// An event loop. Only post() and stop() may be called from a thread other than the one that runs
// it.
class Loop {
 public:
  Loop();
  ~Loop();

  // Returns only after stop().
  void run();
  void stop();
  void post(Callback callback);

  asio::io_context& context() { return *context_; }

 private:
  std::unique_ptr<asio::io_context> context_;
};

// Calls back once, unless it is started again or destroyed first.
class Timer {
 public:
  explicit Timer(Loop& loop);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void start(Instant::duration delay, Callback callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace pgtether::net
