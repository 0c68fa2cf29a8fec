#include "proxy/net/background.h"

#include <absl/cleanup/cleanup.h>

#include <csignal>

namespace pgtether::net {

Background::~Background() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Background::post(Callback work) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(work));
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  changed_.notify_one();
}

Task Background::finish(Loop& loop, Callback work) {
  // Once the waiter has gone its loop may have too, so the way back is closed under a lock.
  struct WayBack {
    std::mutex mutex;
    Loop* loop = nullptr;
  };
  const auto way_back = std::make_shared<WayBack>();
  way_back->loop = &loop;
  const absl::Cleanup close = [way_back] {
    const std::lock_guard lock(way_back->mutex);
    way_back->loop = nullptr;
  };
  Wakeup done;
  post([way_back, work = std::move(work), wake = done.callback()] {
    work();
    const std::lock_guard lock(way_back->mutex);
    if (way_back->loop != nullptr) way_back->loop->post(wake);
  });
  co_await done;
}

void Background::serve() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const Callback work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
  }
}

}  // namespace pgtether::net
