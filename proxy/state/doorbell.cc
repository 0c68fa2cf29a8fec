#include "proxy/state/doorbell.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace pgtether {
namespace {

int poll_timeout(std::optional<Instant> deadline) {
  if (!deadline) return -1;
  const auto left = std::chrono::ceil<Duration>(*deadline - std::chrono::steady_clock::now());
  return static_cast<int>(std::max(left, Duration::zero()).count());
}

}  // namespace

absl::StatusOr<Doorbell> Doorbell::create() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    return absl::ErrnoToStatus(errno, "cannot create a pipe");
  }
  return Doorbell(ends);
}

Doorbell::~Doorbell() {
  for (const int end : pipe_) {
    if (end >= 0) close(end);
  }
}

// A pipe that is full has been rung already.
void Doorbell::ring() const { [[maybe_unused]] const ssize_t written = write(pipe_[1], "", 1); }

Doorbell::Cause Doorbell::wait(int socket, std::optional<Instant> deadline) const {
  std::array<pollfd, 2> watched{{{pipe_[0], POLLIN, 0}, {socket, POLLIN, 0}}};
  if (poll(watched.data(), watched.size(), poll_timeout(deadline)) <= 0) return {};
  std::array<char, 4096> rings{};
  return {.rung = watched[0].revents != 0 && read(pipe_[0], rings.data(), rings.size()) > 0,
          .readable = watched[1].revents != 0};
}

}  // namespace pgtether
