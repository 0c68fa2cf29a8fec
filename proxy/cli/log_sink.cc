#include "proxy/cli/log_sink.h"

#include <fmt/format.h>
#include <poll.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace pgtether::cli {
namespace {

// Then PIPE_BUF bytes can be written without blocking.
bool has_room_within(int milliseconds) {
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  return poll(&room, 1, milliseconds) > 0;
}

class LogSink final : public spdlog::sinks::base_sink<std::mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (dropped_ > 0 && has_room_within(0)) {
      const std::string gap = fmt::format("{} lines of the log were dropped, as nobody read it",
                                          std::exchange(dropped_, 0));
      put({message.logger_name, spdlog::level::warn, gap});
    }
    if (dropped_ > 0 || !put(message)) ++dropped_;
  }

  void flush_() override {}

 private:
  bool put(const spdlog::details::log_msg& message) {
    constexpr int kPatienceMs = 250;

    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    for (std::string_view rest(line.data(), line.size()); !rest.empty();) {
      if (!has_room_within(kPatienceMs)) return false;
      const ssize_t written =
          write(STDERR_FILENO, &rest.front(), std::min<std::size_t>(rest.size(), PIPE_BUF));
      if (written < 0) return false;
      rest.remove_prefix(static_cast<std::size_t>(written));
    }
    return true;
  }

  std::uint64_t dropped_ = 0;
};

}  // namespace

spdlog::sink_ptr make_log_sink() { return std::make_shared<LogSink>(); }

}  // namespace pgtether::cli
