#pragma once

#include <utility>

#include "rules/units.h"

namespace pgtether::session {

// Runs from when it is started until it is stopped.
class Stopwatch {
 public:
  // Does nothing while it runs.
  void start(Instant now) {
    if (!running_) restart(now);
  }
  void restart(Instant now) {
    started_ = now;
    running_ = true;
    expired_ = false;
  }
  void stop() { running_ = false; }
  void run_while(bool condition, Instant now) { condition ? start(now) : stop(); }

  [[nodiscard]] Instant::duration elapsed(Instant now) const {
    return running_ ? now - started_ : Instant::duration();
  }
  [[nodiscard]] bool reached(const Limit<Duration>& limit, Instant now) const {
    return running_ && limit && elapsed(now) >= *limit;
  }
  // True the first time that it is found to have reached the limit.
  bool expires(const Limit<Duration>& limit, Instant now) {
    return reached(limit, now) && !std::exchange(expired_, true);
  }

 private:
  Instant started_;
  bool running_ = false;
  bool expired_ = false;
};

// The proxy's own clocks. Nothing that a client sets on the server moves them.
struct Deadlines {
  Stopwatch statement;
  Stopwatch idle_in_transaction;
  Stopwatch transaction;
  // So the next one of a pipeline restarts `statement`.
  bool has_statement_ended = false;
};

}  // namespace pgtether::session
