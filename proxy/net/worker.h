#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "proxy/net/commons.h"
#include "proxy/net/runtime.h"

namespace pgtether::net {

class Tether;

// One thread, and the connections that live on it. Other threads reach it only by loop().post()
// and visit().
class Worker {
 public:
  using Visit = std::function<void(Tether&)>;
  enum class Phase : std::uint8_t { kServing, kDraining, kStopping };

  Worker(Commons& commons, std::shared_ptr<Runtime> runtime);
  ~Worker();

  void start();
  // Abandons whatever still runs.
  void join();

  // Runs `task` to its end, without anyone waiting for it.
  void spawn(Task task);
  // Calls `visit` on this worker's thread, if the session still exists by then.
  void visit(std::uint64_t session, Visit visit);

  std::uint64_t new_session_id() { return ++last_session_id_; }
  void add(std::uint64_t id, Tether& session) { sessions_[id] = &session; }
  void remove(std::uint64_t id) { sessions_.erase(id); }
  // Asks for one call of the session's on_tick(). One timer for all costs less than one for each
  // statement.
  void request_tick(std::uint64_t session);
  // Several sessions have been at work since the last tick.
  [[nodiscard]] bool is_busy() const { return awaiting_tick_.size() > 2 && sessions_.size() > 2; }

  void reload(std::shared_ptr<Runtime> runtime);
  void enter(Phase phase);
  void review_sessions();

  Loop& loop() { return loop_; }
  Commons& commons() { return commons_; }
  observe::Metrics& metrics() { return *metrics_; }
  [[nodiscard]] const auto& sessions() const { return sessions_; }
  [[nodiscard]] const std::shared_ptr<Runtime>& runtime() const { return runtime_; }
  [[nodiscard]] Phase phase() const { return phase_; }
  // For every session's reads. Its contents last only until the handler returns.
  std::span<char> buffer() { return {buffer_.get(), kBufferSize}; }

 private:
  using Tasks = std::list<std::optional<Task>>;
  static constexpr std::size_t kBufferSize = kilobytes(256).value;

  Task supervise(Task task, Tasks::iterator place);
  void tick();

  Commons& commons_;
  std::shared_ptr<Runtime> runtime_;
  std::unique_ptr<observe::Metrics> metrics_;
  Phase phase_ = Phase::kServing;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): left untouched, its pages cost no memory.
  std::unique_ptr<char[]> buffer_ = std::make_unique_for_overwrite<char[]>(kBufferSize);

  Loop loop_;
  Timer ticker_{loop_};
  std::vector<std::uint64_t> awaiting_tick_;
  std::uint64_t last_session_id_ = 0;
  absl::flat_hash_map<std::uint64_t, Tether*> sessions_;
  Tasks tasks_;
  std::thread thread_;
};

}  // namespace pgtether::net
