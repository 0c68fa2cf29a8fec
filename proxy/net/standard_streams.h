#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "proxy/net/wait.h"

namespace pgtether::net {

// This process's standard input and output, be they pipes, sockets, files or a terminal.
class StandardStreams {
 public:
  explicit StandardStreams(Loop& loop);
  StandardStreams(const StandardStreams&) = delete;
  StandardStreams& operator=(const StandardStreams&) = delete;
  // If the input has ended, it blocks until the backlog is written or its reader has gone.
  ~StandardStreams();

  // Valid until the next call. Empty at the end of the input, or once the output is broken.
  Async<std::string_view> read();
  void write(std::string_view bytes);
  // Waits until at most `size` bytes are left to write.
  Task until_backlog(std::size_t size);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace pgtether::net
