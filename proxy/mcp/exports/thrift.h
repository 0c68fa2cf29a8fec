#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pgtether::mcp::exports {

inline void append_varint(std::string& output, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) output += static_cast<char>(value | 0x80U);
  output += static_cast<char>(value);
}

// A struct in Thrift's compact protocol, in which Parquet keeps its metadata. Fields are added in
// rising order of their ids, each at most 15 above the one before.
class ThriftStruct {
 public:
  // The elements of a list.
  class List {
   public:
    List& add(const ThriftStruct& item) { return next(kStruct, item.bytes()); }
    List& add(std::string_view text) { return next(kBinary, sized(text)); }
    List& add(std::int32_t number) { return next(kI32, zigzag(number)); }

   private:
    friend ThriftStruct;

    List& next(unsigned type, std::string_view item) {
      type_ = type;
      items_ += item;
      ++count_;
      return *this;
    }

    unsigned type_ = kStruct;
    std::string items_;
    std::size_t count_ = 0;
  };

  ThriftStruct& flag(unsigned id, bool value) { return field(id, value ? kTrue : kFalse, ""); }
  ThriftStruct& i8(unsigned id, char value) { return field(id, kI8, {&value, 1}); }
  template <typename Number>
  ThriftStruct& i32(unsigned id, Number value) {
    return field(id, kI32, zigzag(static_cast<std::int32_t>(value)));
  }
  ThriftStruct& i64(unsigned id, std::uint64_t value) {
    return field(id, kI64, zigzag(static_cast<std::int64_t>(value)));
  }
  ThriftStruct& text(unsigned id, std::string_view value) {
    return field(id, kBinary, sized(value));
  }
  ThriftStruct& nested(unsigned id, const ThriftStruct& value) {
    return field(id, kStruct, value.bytes());
  }
  ThriftStruct& list(unsigned id, const List& value) {
    constexpr std::size_t kLong = 15;
    const bool is_long = value.count_ >= kLong;
    std::string head(1, static_cast<char>((is_long ? kLong : value.count_) << 4U | value.type_));
    if (is_long) append_varint(head, value.count_);
    return field(id, kList, head + value.items_);
  }

  [[nodiscard]] std::string bytes() const { return fields_ + '\0'; }

 private:
  static constexpr unsigned kTrue = 1;
  static constexpr unsigned kFalse = 2;
  static constexpr unsigned kI8 = 3;
  static constexpr unsigned kI32 = 5;
  static constexpr unsigned kI64 = 6;
  static constexpr unsigned kBinary = 8;
  static constexpr unsigned kList = 9;
  static constexpr unsigned kStruct = 12;

  static std::string zigzag(std::int64_t value) {
    const std::uint64_t doubled = static_cast<std::uint64_t>(value) << 1U;
    std::string bytes;
    append_varint(bytes, value < 0 ? ~doubled : doubled);
    return bytes;
  }

  static std::string sized(std::string_view text) {
    std::string bytes;
    append_varint(bytes, text.size());
    return bytes.append(text);
  }

  ThriftStruct& field(unsigned id, unsigned type, std::string_view value) {
    fields_ += static_cast<char>((id - last_id_) << 4U | type);
    fields_ += value;
    last_id_ = id;
    return *this;
  }

  std::string fields_;
  unsigned last_id_ = 0;
};

}  // namespace pgtether::mcp::exports
