#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "protocol/backend.h"
#include "proxy/mcp/exports/thrift.h"

namespace pgtether::mcp::exports {

// How a column is stored. The numbers and field ids are those of parquet.thrift.
struct ParquetType {
  enum class Physical : std::uint8_t {
    kBoolean = 0,
    kInt32 = 1,
    kInt64 = 2,
    kFloat = 4,
    kDouble = 5,
    kByteArray = 6,
    kSixteenBytes = 7,
  };
  // What readers older than logical types go by.
  enum class Converted : std::uint8_t {
    kUtf8 = 0,
    kDecimal = 5,
    kDate = 6,
    kTimestampMicros = 10,
    kInt16 = 16,
    kJson = 19,
  };

  // What has no exact counterpart is kept as the server's text.
  static ParquetType of(const protocol::backend::Column& column);

  // False if the text has other digits than a decimal's precision and scale allow.
  [[nodiscard]] bool has_digits_for(std::string_view text) const;
  [[nodiscard]] ThriftStruct schema_element(std::string_view column) const;

  std::string name;
  Physical physical;
  // From plain.h.
  bool (*append)(std::string& output, std::string_view text);
  std::optional<Converted> converted;
  std::optional<ThriftStruct> logical;
  unsigned precision = 0;
  unsigned scale = 0;
};

}  // namespace pgtether::mcp::exports
