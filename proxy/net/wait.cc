#include "proxy/net/wait.h"

#include <optional>

namespace pgtether::net {

Task sleep(Loop& loop, Instant::duration time) {
  Wakeup elapsed;
  Timer timer(loop);
  timer.start(time, elapsed.callback());
  co_await elapsed;
}

Async<absl::Status> within(Loop& loop, Duration limit, Async<absl::Status> work) {
  if (work.await_ready()) co_return work.await_resume();

  Wakeup timeout;
  Timer timer(loop);
  timer.start(limit, timeout.callback());
  const std::optional<absl::Status> status = co_await unless(timeout, std::move(work));
  co_return status ? *status : absl::DeadlineExceededError("no answer in " + to_string(limit));
}

}  // namespace pgtether::net
