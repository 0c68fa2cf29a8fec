#include "proxy/mcp/exports/parquet_types.h"

#include <fmt/format.h>

#include <algorithm>

#include "proxy/mcp/exports/plain.h"
#include "proxy/mcp/values.h"

namespace pgtether::mcp::exports {
namespace {

using enum ParquetType::Physical;
using enum ParquetType::Converted;

// The members of the union LogicalType.
enum class Logical : std::uint8_t {
  kString = 1,
  kDecimal = 5,
  kDate = 6,
  kTime = 7,
  kTimestamp = 8,
  kInteger = 10,
  kJson = 12,
  kUuid = 14,
};

ThriftStruct annotation(Logical kind, const ThriftStruct& details = {}) {
  return ThriftStruct().nested(static_cast<unsigned>(kind), details);
}

ThriftStruct in_microseconds(Logical kind, bool is_utc) {
  return annotation(kind, ThriftStruct().flag(1, is_utc).nested(2, ThriftStruct().nested(2, {})));
}

ParquetType text_type() {
  return {"STRING", kByteArray, plain::string, kUtf8, annotation(Logical::kString)};
}

// Readers stop at 38 digits, and the format has no scale below zero or above the precision.
ParquetType numeric_type(std::int32_t modifier) {
  constexpr std::int32_t kModifierBias = 4;
  if (modifier < kModifierBias) return text_type();
  const auto packed = static_cast<unsigned>(modifier - kModifierBias);
  const unsigned precision = packed >> 16U;
  // A negative scale reads as one above 1000.
  const unsigned scale = packed & 0xFFFFU;
  if (precision > 38 || scale > precision) return text_type();
  const bool is_short = precision <= 18;
  return {fmt::format("DECIMAL({},{})", precision, scale),
          is_short ? kInt64 : kSixteenBytes,
          is_short ? plain::decimal64 : plain::decimal128,
          kDecimal,
          annotation(Logical::kDecimal, ThriftStruct().i32(1, scale).i32(2, precision)),
          precision,
          scale};
}

}  // namespace

ParquetType ParquetType::of(const Column& column) {
  const std::string_view type = type_name(column.type);
  if (type == "boolean") return {"BOOLEAN", kBoolean, plain::boolean};
  if (type == "smallint") {
    return {"INT16", kInt32, plain::int32, kInt16,
            annotation(Logical::kInteger, ThriftStruct().i8(1, 16).flag(2, true))};
  }
  if (type == "integer") return {"INT32", kInt32, plain::int32};
  if (type == "bigint" || type == "oid") return {"INT64", kInt64, plain::int64};
  if (type == "real") return {"FLOAT", kFloat, plain::float32};
  if (type == "double precision") return {"DOUBLE", kDouble, plain::float64};
  if (type == "numeric") return numeric_type(column.modifier);
  if (type == "date") return {"DATE", kInt32, plain::date, kDate, annotation(Logical::kDate)};
  if (type == "time without time zone") {
    return {"TIME", kInt64, plain::time, std::nullopt, in_microseconds(Logical::kTime, false)};
  }
  if (type == "timestamp without time zone") {
    return {"TIMESTAMP", kInt64, plain::timestamp, std::nullopt,
            in_microseconds(Logical::kTimestamp, false)};
  }
  if (type == "timestamp with time zone") {
    return {"TIMESTAMP(UTC)", kInt64, plain::timestamp, kTimestampMicros,
            in_microseconds(Logical::kTimestamp, true)};
  }
  if (type == "uuid") {
    return {"UUID", kSixteenBytes, plain::uuid, std::nullopt, annotation(Logical::kUuid)};
  }
  if (type == "bytea") return {"BINARY", kByteArray, plain::bytea};
  if (type == "json" || type == "jsonb") {
    return {"JSON", kByteArray, plain::string, kJson, annotation(Logical::kJson)};
  }
  return text_type();
}

// The server does not hold every value to its column's modifier, such as one from a function that
// returns `record`. A point in another place would change the value.
bool ParquetType::has_digits_for(std::string_view text) const {
  if (precision == 0) return true;
  text.remove_prefix(std::min(text.find_first_not_of("-0"), text.size()));
  const std::size_t whole = std::min(text.find('.'), text.size());
  return whole <= precision - scale && text.size() - whole == (scale == 0 ? 0 : scale + 1);
}

ThriftStruct ParquetType::schema_element(std::string_view column) const {
  constexpr int kOptional = 1;
  ThriftStruct element;
  element.i32(1, physical);
  if (physical == kSixteenBytes) element.i32(2, 16);
  element.i32(3, kOptional).text(4, column);
  if (converted) element.i32(6, *converted);
  if (precision > 0) element.i32(7, scale).i32(8, precision);
  if (logical) element.nested(10, *logical);
  return element;
}

}  // namespace pgtether::mcp::exports
