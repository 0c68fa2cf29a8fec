#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <optional>
#include <utility>

#include "rules/units.h"

namespace pgtether {

// Lets one thread sleep until another calls for it, or until a socket has something to read.
class Doorbell {
 public:
  struct Cause {
    bool rung = false;
    bool readable = false;
  };

  static absl::StatusOr<Doorbell> create();

  Doorbell(Doorbell&& other) noexcept : pipe_(std::exchange(other.pipe_, {-1, -1})) {}
  ~Doorbell();

  // Never blocks. A ring that nobody waits for ends the next wait().
  void ring() const;

  // A negative `socket` is ignored.
  [[nodiscard]] Cause wait(int socket, std::optional<Instant> deadline) const;

 private:
  explicit Doorbell(std::array<int, 2> pipe) : pipe_(pipe) {}

  // The end to read, then the end to write.
  std::array<int, 2> pipe_;
};

}  // namespace pgtether
