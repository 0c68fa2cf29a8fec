#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "proxy/mcp/error.h"
#include "proxy/mcp/values.h"

namespace pgtether::mcp::exports {

using Failure = std::optional<Error>;

// Turns rows into the bytes of a file, which it appends to `output`. It does no I/O.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // The row has a value for each column. After a failure the encoder is of no further use.
  virtual Failure add(const Row& row, std::string& output) = 0;
  virtual void finish(std::string& /*output*/) {}
  // Adds what is particular to the format to a column's entry in the reply.
  virtual void describe(std::size_t /*column*/, Json& /*entry*/) const {}
};

std::unique_ptr<Encoder> json_lines_encoder(std::span<const Column> columns);
std::unique_ptr<Encoder> parquet_encoder(std::span<const Column> columns);

}  // namespace pgtether::mcp::exports
