#include "protocol/startup.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "protocol/wire.h"

namespace pgtether::protocol {
namespace {

constexpr std::uint32_t kCancelCode = 1234U << 16U | 5678U;
constexpr std::uint32_t kSslCode = 1234U << 16U | 5679U;
constexpr std::uint32_t kGssEncCode = 1234U << 16U | 5680U;

// The server cuts longer names, and the proxy must judge the name that the server will use.
constexpr std::size_t kMaxNameSize = 63;

Diagnostic malformed(std::string_view cause) {
  return Diagnostic::fatal("08P01", fmt::format("pgtether: invalid startup packet: {}", cause));
}

// The server takes any prefix that is not ambiguous.
bool is_false(std::string_view text) {
  using namespace std::string_view_literals;
  const std::string value = absl::AsciiStrToLower(std::string(text));
  if (value.empty()) return false;
  return "false"sv.starts_with(value) || "no"sv.starts_with(value) || value == "of" ||
         value == "off" || value == "0";
}

Opening decode_startup(std::uint32_t version, Reader reader) {
  Startup startup{.version = version};
  std::optional<std::string_view> user;
  std::optional<std::string_view> database;
  for (auto name = reader.cstring(); !name.empty(); name = reader.cstring()) {
    const std::string_view value = reader.cstring();
    if (name == "user" || name == "database") {
      auto& slot = name == "user" ? user : database;
      // The server would take the last, and the policy might be chosen for the first.
      if (slot) return malformed(fmt::format("{} is given twice", name));
      slot = value.substr(0, kMaxNameSize);
    } else if (name == "replication") {
      if (is_false(value)) continue;
      return Diagnostic::fatal("0A000",
                               "pgtether: replication connections cannot be held to a budget; "
                               "connect to the server directly");
    } else if (name.starts_with("_pq_.")) {
      startup.extensions.emplace_back(name);
    } else {
      startup.parameters.emplace_back(name, value);
    }
  }
  if (!reader.finished()) return malformed("expected terminator as last byte");
  if (user.value_or("").empty()) {
    return Diagnostic::fatal("28000", "pgtether: no user name specified in startup packet");
  }
  startup.user = *user;
  startup.database = database.value_or("").empty() ? *user : *database;
  return startup;
}

Opening decode_opening(std::string_view packet) {
  Reader reader(packet);
  const std::uint32_t code = reader.uint32();
  if (code == kSslCode && reader.finished()) return SslRequest{};
  if (code == kGssEncCode && reader.finished()) return GssEncRequest{};
  if (code == kCancelCode) {
    // A cancel gets no answer, so a malformed one is one whose key matches no session.
    return CancelRequest{backend::decode_cancel_key(reader.rest()).value_or(backend::CancelKey())};
  }
  if (code >> 16U != kVersion30 >> 16U) {
    return Diagnostic::fatal(
        "0A000",
        fmt::format("pgtether: unsupported frontend protocol {}.{}: 3.0 to 3.2 are supported",
                    code >> 16U, code & 0xFFFFU));
  }
  return decode_startup(code, reader);
}

// Words are separated by white space, and a backslash takes the next character as it is.
std::vector<std::string> split_options(std::string_view options) {
  std::vector<std::string> words(1);
  bool escaped = false;
  for (const char character : options) {
    if (!escaped && character == '\\') {
      escaped = true;
    } else if (!escaped && absl::ascii_isspace(static_cast<unsigned char>(character))) {
      if (!words.back().empty()) words.emplace_back();
    } else {
      words.back().push_back(character);
      escaped = false;
    }
  }
  return words;
}

// Reads "-c name=value", "-cname=value" and "--name=value". The server's switches that take no
// argument can stand in front, as in "-ecname=value".
Parameters settings_in_options(std::string_view options) {
  constexpr std::string_view kPlainSwitches = "bEeFijlnOPsT";
  Parameters settings;
  for (std::string_view word : split_options(options)) {
    if (word.starts_with('-')) {
      take(word, word.find_first_not_of(kPlainSwitches, 1));
      if (const std::string_view last = take(word, 1); last != "c" && last != "-") continue;
    }
    const std::size_t equals = word.find('=');
    if (equals == std::string_view::npos) continue;
    settings.emplace_back(word.substr(0, equals), word.substr(equals + 1));
    std::ranges::replace(settings.back().first, '-', '_');
  }
  return settings;
}

}  // namespace

Opening take_opening(std::string& input) {
  if (input.size() < kLengthSize) return Incomplete{};
  const std::size_t size = load_uint32(input.data());
  if (size < 2 * kLengthSize || size > kMaxStartupSize + kLengthSize) {
    return malformed(fmt::format("its length must be 8 to {} bytes", kMaxStartupSize));
  }
  if (input.size() < size) return Incomplete{};
  Opening opening = decode_opening(std::string_view(input).substr(kLengthSize, size - kLengthSize));
  input.erase(0, size);
  return opening;
}

std::string encode(const Startup& startup) {
  Writer writer;
  writer.uint32(startup.version);
  writer.cstring("user").cstring(startup.user).cstring("database").cstring(startup.database);
  for (const auto& [name, value] : startup.parameters) writer.cstring(name).cstring(value);
  return writer.byte('\0').finish();
}

std::string encode(const CancelRequest& request) {
  return Writer().uint32(kCancelCode).uint32(request.key.pid).bytes(request.key.secret).finish();
}

std::string ssl_request() { return Writer().uint32(kSslCode).finish(); }

Parameters requested_settings(const Parameters& parameters) {
  Parameters settings;
  for (const auto& [name, value] : parameters) {
    if (name == "options") settings = settings_in_options(value);
  }
  settings.reserve(settings.size() + parameters.size());
  std::ranges::copy_if(parameters, std::back_inserter(settings),
                       [](const auto& parameter) { return parameter.first != "options"; });
  for (auto& setting : settings) absl::AsciiStrToLower(&setting.first);
  return settings;
}

}  // namespace pgtether::protocol
