#include "proxy/mcp/json.h"

#include <endian.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

namespace pgtether::mcp {
namespace {

// The library's own builder has no limits, rounds long numbers, and searches an object for each
// key.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Builder() {
    keys_.reserve(kUsualSize);
    values_.reserve(kUsualSize);
    starts_.reserve(kUsualSize);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& text) override {
    if (text.size() <= std::numeric_limits<double>::digits10) return add(value);
    return add(Json::binary({text.begin(), text.end()}));
  }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t&) override { return false; }

  bool start_object(std::size_t) override { return open(); }
  bool start_array(std::size_t) override { return open(); }
  bool key(std::string& name) override {
    keys_.push_back(name);
    return true;
  }
  bool end_array() override {
    const auto first = close();
    Json::array_t array(std::make_move_iterator(first), std::make_move_iterator(values_.end()));
    values_.erase(first, values_.end());
    return add(std::move(array));
  }
  bool end_object() override {
    const auto first = close();
    const auto first_key = keys_.end() - (values_.end() - first);
    Json::object_t object;
    object.reserve(static_cast<std::size_t>(values_.end() - first));
    for (auto key = first_key; key != keys_.end(); ++key) {
      object.emplace_back(std::move(*key), std::move(first[key - first_key]));
    }
    keys_.erase(first_key, keys_.end());
    values_.erase(first, values_.end());
    return add(std::move(object));
  }

  // The library's message would repeat the text.
  bool parse_error(std::size_t position, const std::string&, const Json::exception&) override {
    return fail(fmt::format("it is not valid JSON at byte {}", position));
  }

  Json take_result() { return std::move(values_.front()); }

  absl::Status status;

 private:
  static constexpr std::size_t kUsualSize = 16;

  bool add(Json value) {
    if (++count_ > kMaxValues) return fail(fmt::format("it has more than {} values", kMaxValues));
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    starts_.push_back(std::ssize(values_));
    return starts_.size() <= kMaxNesting ||
           fail(fmt::format("it nests deeper than {}", kMaxNesting));
  }

  // The first value of the innermost object or array.
  Json::array_t::iterator close() {
    const std::ptrdiff_t start = starts_.back();
    starts_.pop_back();
    return values_.begin() + start;
  }

  bool fail(const std::string& cause) {
    status = absl::InvalidArgumentError(cause);
    return false;
  }

  // Of the objects and arrays that are open, outermost first.
  std::vector<std::string> keys_;
  Json::array_t values_;
  std::vector<std::ptrdiff_t> starts_;
  std::size_t count_ = 0;
};

constexpr std::size_t kWord = sizeof(std::uint64_t);

// How many of a word's bytes, from the first, are printable ASCII that needs no escape.
std::size_t count_plain(const char* bytes) {
  constexpr std::uint64_t kEach = 0x0101010101010101;
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, kWord);
  word = le64toh(word);
  // A byte's top bit is set if it was, or if a subtraction borrows: below ' ', or equal to either.
  const std::uint64_t marks = word | (word - kEach * ' ') | ((word ^ kEach * '"') - kEach) |
                              ((word ^ kEach * '\\') - kEach);
  return static_cast<std::size_t>(std::countr_zero(marks & kEach * 0x80)) / 8;
}

// Of the character of several bytes that `text` begins with, or 0 if that is not well formed.
std::size_t size_of_utf8(std::string_view text) {
  constexpr auto kLeastBySize = std::to_array<unsigned>({0, 0, 0x80, 0x800, 0x10000});
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return 0;
  unsigned point = lead & (0x7FU >> size);
  for (const char next : text.substr(1, size - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if (byte >> 6U != 2) return 0;
    point = point << 6U | (byte & 0x3FU);
  }
  const bool is_surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point >= kLeastBySize.at(size) && point <= 0x10FFFF && !is_surrogate ? size : 0;
}

char* write_ascii(char* place, char c) {
  constexpr std::string_view kNamed = "\b\f\n\r\t";
  constexpr std::string_view kNames = "bfnrt";
  if (c < ' ') {
    const std::size_t index = kNamed.find(c);
    if (index == std::string_view::npos) return fmt::format_to(place, "\\u{:04x}", int{c});
    *place++ = '\\';
    c = kNames[index];
  } else if (c == '"' || c == '\\') {
    *place++ = '\\';
  }
  *place++ = c;
  return place;
}

}  // namespace

absl::StatusOr<Json> parse_json(std::string_view text) {
  Builder builder;
  if (!Json::sax_parse(text, &builder)) return builder.status;
  return builder.take_result();
}

Json object_with_room(std::size_t members) {
  Json::object_t object;
  object.reserve(members);
  return object;
}

void add_member(Json& object, std::string_view key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(key, std::move(value));
}

const Json& member(const Json& object, std::string_view key) {
  static const Json kNull;
  if (!object.is_object()) return kNull;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (name == key) return value;
  }
  return kNull;
}

std::string_view text_of(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>() : std::string_view();
}

std::string dump(const Json& value) {
  std::string text;
  append_json(text, value);
  return text;
}

void append_json(std::string& output, const Json& value) {
  if (value.is_string()) {
    append_quoted(output, text_of(value));
  } else if (value.is_null()) {
    output += "null";
  } else if (value.is_boolean()) {
    output += value.get<bool>() ? "true" : "false";
  } else if (value.is_number_unsigned()) {
    output += fmt::format_int(value.get<std::uint64_t>()).c_str();
  } else if (value.is_number_integer()) {
    output += fmt::format_int(value.get<std::int64_t>()).c_str();
  } else if (value.is_binary()) {
    output.append(value.get_binary().begin(), value.get_binary().end());
  } else if (value.is_object()) {
    append_list(output, "{}", value.get_ref<const Json::object_t&>(), [&](const auto& item) {
      append_quoted(output, item.first);
      append_json(output += ':', item.second);
    });
  } else if (value.is_array()) {
    append_list(output, "[]", value.get_ref<const Json::array_t&>(),
                [&](const Json& item) { append_json(output, item); });
  } else {
    output += value.dump();
  }
}

// Every byte of a result passes here twice. Appending to a string costs more than a short run does,
// so runs gather in a buffer.
void append_quoted(std::string& output, std::string_view text) {
  std::array<char, 512> buffer;
  char* end = buffer.data();
  const auto flush = [&] {
    output.append(buffer.data(), static_cast<std::size_t>(end - buffer.data()));
    end = buffer.data();
  };

  *end++ = '"';
  while (!text.empty()) {
    if (end > &buffer[buffer.size() - 2 * kWord]) flush();
    if (text.size() >= kWord) {
      const std::size_t plain = count_plain(&text.front());
      std::memcpy(end, &text.front(), kWord);
      end += plain;
      text.remove_prefix(plain);
      if (plain == kWord) continue;
    }
    if (static_cast<unsigned char>(text[0]) < 0x80) {
      end = write_ascii(end, text[0]);
      text.remove_prefix(1);
    } else if (const std::size_t size = size_of_utf8(text); size > 0) {
      end += text.copy(end, size);
      text.remove_prefix(size);
    } else {
      flush();
      output.append(
          Json(text).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace), 1);
      return;
    }
  }
  *end++ = '"';
  flush();
}

}  // namespace pgtether::mcp
