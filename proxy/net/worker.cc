#include "proxy/net/worker.h"

#include <csignal>
#include <utility>

#include "proxy/net/tether.h"
#include "proxy/observe/metrics.h"

namespace pgtether::net {

Worker::Worker(Commons& commons, std::shared_ptr<Runtime> runtime)
    : commons_(commons),
      runtime_(std::move(runtime)),
      metrics_(std::make_unique<observe::Metrics>()) {}

Worker::~Worker() { join(); }

void Worker::start() {
  thread_ = std::thread([this] {
    // Signals are the main thread's, and OpenSSL's writes must not raise SIGPIPE.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    loop_.run();
    // Newest first, since a task may use the one that spawned it.
    while (!tasks_.empty()) tasks_.pop_back();
  });
}

void Worker::join() {
  loop_.stop();
  if (thread_.joinable()) thread_.join();
}

void Worker::spawn(Task task) {
  if (task.await_ready()) return;
  const auto place = tasks_.emplace(tasks_.end());
  place->emplace(supervise(std::move(task), place));
}

Task Worker::supervise(Task task, Tasks::iterator place) {
  co_await task;
  loop_.post([this, place] { tasks_.erase(place); });
}

void Worker::visit(std::uint64_t session, Visit visit) {
  loop_.post([this, session, visit = std::move(visit)] {
    if (const auto found = sessions_.find(session); found != sessions_.end()) visit(*found->second);
  });
}

void Worker::request_tick(std::uint64_t session) {
  constexpr std::chrono::milliseconds kTick{20};
  if (awaiting_tick_.empty()) ticker_.start(kTick, [this] { tick(); });
  awaiting_tick_.push_back(session);
}

void Worker::tick() {
  for (const std::uint64_t session : std::exchange(awaiting_tick_, {})) {
    if (const auto found = sessions_.find(session); found != sessions_.end()) {
      found->second->on_tick();
    }
  }
}

void Worker::reload(std::shared_ptr<Runtime> runtime) {
  runtime_ = std::move(runtime);
  review_sessions();
}

void Worker::enter(Phase phase) {
  phase_ = phase;
  review_sessions();
}

// A session that ends here is removed later, so the map holds still.
void Worker::review_sessions() {
  for (const auto& [id, session] : sessions_) session->review();
}

}  // namespace pgtether::net
