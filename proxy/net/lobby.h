#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "proxy/net/loop.h"

namespace pgtether::net {

// Bounds the clients that have not logged in. When it is full a newcomer waits, until one of them
// is done or has had ample time and is turned out. So silent clients cannot keep others out, and a
// burst of real ones loses none.
class Lobby {
 public:
  using Seat = std::shared_ptr<void>;

  // How long a newcomer should wait before it asks again.
  static constexpr Duration kPause = std::chrono::milliseconds(50);

  // `who` describes its clients in the log. It never has more seats than a quarter of the limit on
  // open files.
  Lobby(std::size_t seats, std::string_view who) : seats_(seats), who_(who) {}

  // False if the newcomer has to wait.
  bool make_room();
  // `turn_out` is posted to `loop` if the seat is taken away.
  [[nodiscard]] Seat enter(Loop& loop, Callback turn_out);

 private:
  struct Guest {
    Instant since;
    Loop* loop;
    Callback turn_out;
  };

  [[nodiscard]] bool is_full() const;

  const std::size_t seats_;
  const std::string_view who_;
  std::mutex mutex_;
  // In order of arrival.
  std::map<std::uint64_t, Guest> guests_;
  std::uint64_t arrivals_ = 0;
  Instant next_warning_;
};

}  // namespace pgtether::net
