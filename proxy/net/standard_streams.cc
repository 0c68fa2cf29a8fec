#include "proxy/net/standard_streams.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/write.hpp>
#include <utility>

#include "proxy/session/outbox.h"

namespace pgtether::net {

// Shared with the handlers, which can outlive the streams.
struct StandardStreams::State : std::enable_shared_from_this<State> {
  using File = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;

  explicit State(Loop& loop) : input(loop.context()), output(loop.context()) {}

  void flush() {
    std::error_code error;
    while (!backlog.empty() && !error) {
      backlog.consume(output.write_some(asio::buffer(backlog.first_piece()), error));
    }
    if (error == asio::error::would_block) {
      if (std::exchange(awaits_room, true)) return;
      output.async_wait(File::wait_write, [self = shared_from_this()](std::error_code) {
        self->awaits_room = false;
        self->flush();
        if (self->on_progress) std::exchange(self->on_progress, nullptr)();
      });
    } else if (error) {
      give_up();
    }
  }

  void give_up() {
    backlog.consume(backlog.size());
    broken = true;
    std::error_code ignored;
    input.cancel(ignored);
  }

  // Other processes may share these files, and expect them to block again.
  const int input_flags = fcntl(STDIN_FILENO, F_GETFL);
  const int output_flags = fcntl(STDOUT_FILENO, F_GETFL);
  File input;
  File output;

  std::array<char, kilobytes(64).value> buffer{};
  std::size_t received = 0;
  session::Outbox backlog;
  Callback on_progress;
  bool awaits_room = false;
  bool broken = false;
  bool input_ended = false;
};

// A failure here shows at the first read or write.
StandardStreams::StandardStreams(Loop& loop) : state_(std::make_shared<State>(loop)) {
  std::error_code ignored;
  state_->input.assign(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), ignored);
  state_->output.assign(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), ignored);
  state_->output.non_blocking(true, ignored);

  // A reply that fits goes out without waiting for its reader. Hosts use sockets as well as pipes.
  constexpr int kRoom = 512 * 1024;
  setsockopt(STDOUT_FILENO, SOL_SOCKET, SO_SNDBUF, &kRoom, sizeof(kRoom));
  fcntl(STDOUT_FILENO, F_SETPIPE_SZ, kRoom);

  // The reader may go while there is nothing to write. A plain file cannot be waited for.
  state_->output.async_wait(State::File::wait_error, [state = state_](std::error_code error) {
    if (!error) state->give_up();
  });
}

StandardStreams::~StandardStreams() {
  std::error_code ignored;
  if (state_->input_ended) {
    state_->output.non_blocking(false, ignored);
    asio::write(state_->output, asio::buffer(state_->backlog.first_piece()), ignored);
  }
  state_->input.close(ignored);
  state_->output.close(ignored);
  fcntl(STDIN_FILENO, F_SETFL, state_->input_flags);
  fcntl(STDOUT_FILENO, F_SETFL, state_->output_flags);
}

Async<std::string_view> StandardStreams::read() {
  if (state_->broken) co_return std::string_view();
  Wakeup done;
  state_->input.async_read_some(
      asio::buffer(state_->buffer),
      [state = state_, wake = done.callback()](std::error_code, std::size_t size) {
        state->received = size;
        wake();
      });
  co_await done;
  state_->input_ended = state_->received == 0;
  co_return std::string_view(state_->buffer.data(), state_->received);
}

void StandardStreams::write(std::string_view bytes) {
  state_->backlog.forward(bytes);
  if (!state_->awaits_room) state_->flush();
  state_->backlog.keep();
}

Task StandardStreams::until_backlog(std::size_t size) {
  while (state_->backlog.size() > size) {
    Wakeup progress;
    state_->on_progress = progress.callback();
    co_await progress;
  }
}

}  // namespace pgtether::net
