#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "proxy/mcp/exports/encoder.h"
#include "proxy/mcp/exports/transfer.h"
#include "proxy/mcp/statement.h"

namespace pgtether::mcp::exports {

using MakeEncoder = std::unique_ptr<Encoder> (*)(std::span<const Column>);

// Encodes rows into one buffer while the one before is being written. When both are full it pauses
// the session, so memory does not grow however slow the link is.
class FileSink final : public RowSink {
 public:
  FileSink(Transfer& transfer, MakeEncoder make_encoder, Limit<Bytes> max_bytes)
      : transfer_(transfer), make_encoder_(make_encoder), max_bytes_(max_bytes) {}

  void begin(net::LocalClient& client) override { client_ = &client; }
  bool take(std::span<const Column> columns, const Row& row) override;

  // It has paused the session, until the link takes more.
  [[nodiscard]] bool is_full() const;

  // To be called as soon as the statement has ended. If all went well, it writes the file's end.
  Async<Failure> finish(const Outcome& outcome);
  // After a successful finish().
  [[nodiscard]] const Encoder& encoder() const { return *encoder_; }

 private:
  Failure choose_encoder(std::span<const Column> columns);
  Failure encode(std::span<const Column> columns, const Row& row);
  [[nodiscard]] Failure check_size() const;
  Task write_full_buffers();

  Transfer& transfer_;
  MakeEncoder make_encoder_;
  Limit<Bytes> max_bytes_;
  // Null once the statement has ended.
  net::LocalClient* client_ = nullptr;
  std::unique_ptr<Encoder> encoder_;
  std::string buffer_;
  Failure failure_;
  std::optional<Task> writing_;
};

}  // namespace pgtether::mcp::exports
