#pragma once

#include <array>
#include <mutex>

#include "proxy/net/grant.h"
#include "proxy/net/wait.h"

namespace pgtether::net {

// Slows the guessing of passwords. After a failure, the next attempt by that user from that address
// has to wait, right or wrong, so that hanging up early gains nothing. Nor does guessing a secret
// in parallel, since that is judged as soon as its turn comes.
class Throttle {
 public:
  Task wait_turn(Loop& loop, const Visitor& visitor);
  void note_failure(const Visitor& visitor);

 private:
  struct Record {
    Instant next_turn;
    Duration penalty{};
  };

  Record& record_of(const Visitor& visitor);
  Instant next_turn(const Visitor& visitor);

  std::mutex mutex_;
  // By hash, so that no number of names can grow it. Those who share a record share its waits.
  std::array<Record, 4096> records_;
};

}  // namespace pgtether::net
