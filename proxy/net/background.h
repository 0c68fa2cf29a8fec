#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <type_traits>
#include <utility>

#include "proxy/net/wait.h"

namespace pgtether::net {

// A thread for calls that block, so that no event loop has to. Work runs one piece at a time, in
// the order given, and always to its end: also when nobody waits for it any more, so it must own
// what it uses. The thread starts with the first piece, and takes no signals.
class Background {
 public:
  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  // Waits for all the work given so far.
  ~Background();

  // For work that nobody waits for.
  void post(Callback work);

  // Gives what `work` returns. To be called on the thread of `loop`.
  template <typename F>
  Async<std::invoke_result_t<F>> run(Loop& loop, F work) {
    using Result = std::invoke_result_t<F>;
    struct Job {
      F work;
      session::Returned<Result> result;
    };
    const auto job = std::make_shared<Job>(Job{std::move(work), {}});
    Callback step = [job] {
      if constexpr (std::is_void_v<Result>) {
        job->work();
      } else {
        job->result.return_value(job->work());
      }
    };
    Task done = finish(loop, std::move(step));
    co_await done;
    co_return job->result.take();
  }

 private:
  Task finish(Loop& loop, Callback work);
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Callback> queue_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace pgtether::net
