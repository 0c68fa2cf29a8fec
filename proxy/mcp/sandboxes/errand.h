#pragma once

#include <absl/cleanup/cleanup.h>

#include <cstdint>
#include <exception>
#include <stop_token>
#include <string_view>
#include <utility>
#include <variant>

#include "proxy/mcp/error.h"
#include "proxy/net/background.h"

// Work on sandboxes is a plain sequence of blocking steps on a thread of its own. A step that fails
// throws Failure, which leaves that thread as an Error.
namespace pgtether::mcp::sandboxes {

enum class Side : std::uint8_t { kSource, kTarget };

// Makes the error say which server it is about.
Error blame(Side side, Error error);

// Adds what the error of every timeout has.
Error timed_out(Error error);

struct Failure : std::exception {
  Failure(Side side, Error cause) : error(blame(side, std::move(cause))) {}
  Failure(Side side, Fault fault, std::string message)
      : Failure(side, Error::of(fault, std::move(message))) {}

  [[nodiscard]] const char* what() const noexcept override { return error.message.c_str(); }

  Error error;
};

// How long blocking steps may go on. Each wait looks at it at least every kGlance.
class Patience {
 public:
  static constexpr Duration kGlance = std::chrono::milliseconds(10);

  explicit Patience(Duration limit, std::stop_token abandoned = {})
      : limit_(limit), deadline_(net::now() + limit), abandoned_(std::move(abandoned)) {}

  // Throws once the time is up, or nobody waits for the result.
  void check(Side side, std::string_view awaited) const;

 private:
  Duration limit_;
  Instant deadline_;
  std::stop_token abandoned_;
};

template <typename T>
using Result = std::variant<T, Error>;

// Runs `work(patience)` on `thread`. Abandoning the result makes the work fail soon.
template <typename F, typename T = std::invoke_result_t<F, const Patience&>>
net::Async<Result<T>> run_errand(net::Background& thread, net::Loop& loop, Duration limit, F work) {
  std::stop_source abandon;
  const absl::Cleanup on_leaving = [&abandon] { abandon.request_stop(); };
  auto attempt = [work = std::move(work), limit, abandoned = abandon.get_token()]() -> Result<T> {
    try {
      const Patience patience(limit, abandoned);
      patience.check(Side::kTarget, "its turn");
      return work(patience);
    } catch (const Failure& failure) {
      return failure.error;
    }
  };
  auto running = thread.run(loop, std::move(attempt));
  co_return co_await running;
}

}  // namespace pgtether::mcp::sandboxes
