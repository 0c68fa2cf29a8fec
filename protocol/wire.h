#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace pgtether::protocol {

// Every message after start-up begins with a type byte and a length that counts itself.
inline constexpr std::size_t kLengthSize = 4;
inline constexpr std::size_t kHeaderSize = 1 + kLengthSize;

inline std::uint32_t load_uint32(const char* bytes) {
  const auto at = [&](int index) -> std::uint32_t {
    return static_cast<unsigned char>(bytes[index]);
  };
  return at(0) << 24U | at(1) << 16U | at(2) << 8U | at(3);
}

// Removes up to `most` bytes from the front of `input`, and returns them.
inline std::string_view take(std::string_view& input, std::size_t most) {
  const std::string_view taken = input.substr(0, most);
  input.remove_prefix(taken.size());
  return taken;
}

struct Header {
  char type;
  std::uint32_t length;

  // `bytes` holds at least kHeaderSize bytes.
  static Header at(const char* bytes) { return {bytes[0], load_uint32(bytes + 1)}; }

  // On the wire the length is signed.
  [[nodiscard]] bool valid() const { return length >= kLengthSize && length <= INT32_MAX; }
  [[nodiscard]] std::size_t body_size() const { return length - kLengthSize; }
  [[nodiscard]] std::size_t message_size() const { return std::size_t{length} + 1; }
};

// A whole message, header included.
class Message {
 public:
  explicit Message(std::string bytes) : bytes_(std::move(bytes)) {}

  [[nodiscard]] char type() const { return bytes_[0]; }
  [[nodiscard]] std::string_view body() const { return bytes().substr(kHeaderSize); }
  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// A checked cursor over a message body. The first read past the end sticks, and later reads give
// zeros and empty text, so a parser checks once, when it is done.
class Reader {
 public:
  explicit Reader(std::string_view body) : rest_(body) {}

  char byte();
  std::uint16_t uint16();
  std::uint32_t uint32();
  std::string_view cstring();
  std::string_view bytes(std::size_t count);
  std::string_view rest() { return bytes(rest_.size()); }

  [[nodiscard]] std::string_view unread() const { return rest_; }
  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] bool finished() const { return ok_ && rest_.empty(); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

// Builds one message.
class Writer {
 public:
  explicit Writer(char type) : bytes_(kHeaderSize, type), length_at_(1) {}
  // Start-up packets have no type byte.
  Writer() : bytes_(kLengthSize, '\0') {}

  Writer& byte(char value);
  Writer& uint16(std::uint16_t value);
  Writer& uint32(std::uint32_t value);
  Writer& cstring(std::string_view text);
  Writer& bytes(std::string_view data);

  std::string finish();

 private:
  std::string bytes_;
  std::size_t length_at_ = 0;
};

}  // namespace pgtether::protocol
