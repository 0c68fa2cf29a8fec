#include "protocol/wire.h"

#include <array>

namespace pgtether::protocol {
namespace {

std::array<char, 4> big_endian(std::uint32_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U),
          static_cast<char>(value >> 8U), static_cast<char>(value)};
}

}  // namespace

std::string_view Reader::bytes(std::size_t count) {
  if (count > rest_.size()) {
    ok_ = false;
    rest_ = {};
    return {};
  }
  return take(rest_, count);
}

char Reader::byte() {
  const std::string_view taken = bytes(1);
  return ok_ ? taken[0] : '\0';
}

std::uint16_t Reader::uint16() {
  const unsigned high = static_cast<unsigned char>(byte());
  const unsigned low = static_cast<unsigned char>(byte());
  return ok_ ? static_cast<std::uint16_t>(high << 8U | low) : 0;
}

std::uint32_t Reader::uint32() {
  const std::string_view taken = bytes(sizeof(std::uint32_t));
  return ok_ ? load_uint32(&taken.front()) : 0;
}

std::string_view Reader::cstring() {
  const std::string_view text = bytes(rest_.find('\0'));
  bytes(1);
  return text;
}

Writer& Writer::byte(char value) {
  bytes_.push_back(value);
  return *this;
}

Writer& Writer::uint16(std::uint16_t value) { return bytes({big_endian(value).data() + 2, 2}); }

Writer& Writer::uint32(std::uint32_t value) { return bytes({big_endian(value).data(), 4}); }

Writer& Writer::cstring(std::string_view text) { return bytes(text).byte('\0'); }

Writer& Writer::bytes(std::string_view data) {
  bytes_.append(data);
  return *this;
}

std::string Writer::finish() {
  const auto length = big_endian(static_cast<std::uint32_t>(bytes_.size() - length_at_));
  bytes_.replace(length_at_, length.size(), length.data(), length.size());
  return std::move(bytes_);
}

}  // namespace pgtether::protocol
