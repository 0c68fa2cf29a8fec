#pragma once

#include <memory>
#include <string>

#include "config/export_link.h"
#include "proxy/mcp/exports/encoder.h"
#include "proxy/mcp/exports/threads.h"

namespace pgtether::mcp::exports {

// A destination as the event loop uses it: one call at a time, each on a thread of its own. Unless
// keep() is called, letting go of it takes back all that was written.
class Transfer {
 public:
  Transfer(net::Loop& loop, Threads& threads, const std::string& principal, const ExportLink& link,
           const std::string& path);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  net::Async<Failure> open();
  // Leaves `bytes` empty, with the memory of the write before.
  net::Async<Failure> write(std::string& bytes);
  net::Async<Failure> publish();
  // After publish(). Gives the file's SHA-256.
  std::string keep();
  // What the destructor would begin, for a caller that can wait for it.
  net::Task discard();

  [[nodiscard]] Bytes written() const { return written_; }

 private:
  // What the thread works on. It may outlive this object.
  struct State;

  net::Loop& loop_;
  std::shared_ptr<State> state_;
  net::Background& thread_;
  Bytes written_;
  bool settled_ = false;
};

}  // namespace pgtether::mcp::exports
