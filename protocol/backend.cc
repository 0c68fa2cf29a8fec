#include "protocol/backend.h"

#include <charconv>

#include "protocol/scram.h"
#include "protocol/wire.h"

namespace pgtether::protocol::backend {

std::optional<Authentication> decode_authentication(std::string_view body) {
  Reader reader(body);
  const Authentication authentication{static_cast<AuthRequest>(reader.uint32()), reader.rest()};
  return reader.ok() ? std::optional(authentication) : std::nullopt;
}

std::optional<CancelKey> decode_cancel_key(std::string_view body) {
  constexpr std::size_t kShortestSecret = 4;
  constexpr std::size_t kLongestSecret = 256;

  Reader reader(body);
  const std::uint32_t pid = reader.uint32();
  const std::string_view secret = reader.rest();
  if (secret.size() < kShortestSecret || secret.size() > kLongestSecret) return std::nullopt;
  return CancelKey{pid, std::string(secret)};
}

std::optional<ParameterStatus> decode_parameter_status(std::string_view body) {
  Reader reader(body);
  const ParameterStatus status{reader.cstring(), reader.cstring()};
  return reader.finished() ? std::optional(status) : std::nullopt;
}

std::optional<TransactionStatus> decode_ready_for_query(std::string_view body) {
  if (body != "I" && body != "T" && body != "E") return std::nullopt;
  return static_cast<TransactionStatus>(body[0]);
}

bool offers(std::string_view mechanisms, std::string_view mechanism) {
  Reader reader(mechanisms);
  for (auto name = reader.cstring(); !name.empty(); name = reader.cstring()) {
    if (name == mechanism) return true;
  }
  return false;
}

std::optional<std::uint64_t> rows_in_tag(std::string_view body) {
  const std::string_view tag = Reader(body).cstring();
  const std::string_view last_word = tag.substr(tag.rfind(' ') + 1);
  std::uint64_t rows = 0;
  const auto read = std::from_chars(last_word.data(), last_word.data() + last_word.size(), rows);
  return read.ec == std::errc{} ? std::optional(rows) : std::nullopt;
}

std::vector<Column> decode_row_description(std::string_view body) {
  Reader reader(body);
  std::vector<Column> columns;
  for (unsigned left = reader.uint16(); left > 0; --left) {
    Column column{std::string(reader.cstring())};
    reader.bytes(6);  // its table and its number there
    column.type = reader.uint32();
    column.can_be_wide = reader.uint16() > INT16_MAX;  // a negative size
    column.modifier = static_cast<std::int32_t>(reader.uint32());
    reader.bytes(2);  // its format
    if (!reader.ok()) break;
    columns.push_back(std::move(column));
  }
  return columns;
}

std::vector<std::uint32_t> decode_parameter_description(std::string_view body) {
  Reader reader(body);
  std::vector<std::uint32_t> types;
  for (unsigned left = reader.uint16(); left > 0 && reader.unread().size() >= 4; --left) {
    types.push_back(reader.uint32());
  }
  return types;
}

void decode_data_row(std::string_view body, Row& row) {
  Reader reader(body);
  row.resize(reader.uint16());
  for (auto& value : row) {
    const std::uint32_t length = reader.uint32();
    value = length > INT32_MAX ? std::nullopt : std::optional(reader.bytes(length));
  }
}

std::string_view first_value(std::string_view body) {
  Reader reader(body);
  reader.uint16();
  const std::uint32_t length = reader.uint32();
  return length > INT32_MAX ? std::string_view() : reader.rest().substr(0, length);
}

std::vector<std::string> copy_values(std::string_view body) {
  Reader reader(body);
  std::vector<std::string> values(reader.uint16());
  for (std::string& value : values) {
    const std::uint32_t length = reader.uint32();
    if (length <= INT32_MAX)
      value = reader.bytes(std::min<std::size_t>(length, reader.unread().size()));
  }
  return values;
}

std::string encode(const Authentication& authentication) {
  return Writer(kAuthentication)
      .uint32(static_cast<std::uint32_t>(authentication.request))
      .bytes(authentication.data)
      .finish();
}

std::string encode(const CancelKey& key) {
  return Writer(kBackendKeyData).uint32(key.pid).bytes(key.secret).finish();
}

std::string encode(const ParameterStatus& status) {
  return Writer(kParameterStatus).cstring(status.name).cstring(status.value).finish();
}

std::string offer_scram(bool with_channel_binding) {
  Writer writer(kAuthentication);
  writer.uint32(static_cast<std::uint32_t>(AuthRequest::kSasl));
  if (with_channel_binding) writer.cstring(kScramPlus);
  return writer.cstring(kScram).byte('\0').finish();
}

std::string ready_for_query(TransactionStatus status) {
  return Writer(kReadyForQuery).byte(static_cast<char>(status)).finish();
}

std::string negotiate_protocol_version(std::uint32_t version,
                                       std::span<const std::string> unknown_options) {
  Writer writer(kNegotiateProtocolVersion);
  writer.uint32(version).uint32(static_cast<std::uint32_t>(unknown_options.size()));
  for (const std::string& option : unknown_options) writer.cstring(option);
  return writer.finish();
}

}  // namespace pgtether::protocol::backend
