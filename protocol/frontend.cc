#include "protocol/frontend.h"

#include <algorithm>
#include <array>

#include "protocol/wire.h"

namespace pgtether::protocol::frontend {
namespace {

constexpr std::uint32_t kNullLength = 0xFFFF'FFFF;

template <typename T>
std::optional<T> if_finished(const Reader& reader, T message) {
  return reader.finished() ? std::optional(message) : std::nullopt;
}

void skip_list(Reader& reader, std::size_t item_size) { reader.bytes(reader.uint16() * item_size); }

std::string_view read_list(Reader& reader, std::size_t item_size) {
  const std::string_view start = reader.unread();
  skip_list(reader, item_size);
  return start.substr(0, start.size() - reader.unread().size());
}

std::string_view read_arguments(Reader& reader) {
  const std::string_view start = reader.unread();
  skip_list(reader, sizeof(std::uint16_t));
  for (unsigned left = reader.uint16(); left > 0 && reader.ok(); --left) {
    if (const std::uint32_t length = reader.uint32(); length != kNullLength) reader.bytes(length);
  }
  return start.substr(0, start.size() - reader.unread().size());
}

}  // namespace

bool is_known_type(char type) {
  constexpr std::array kTypes = {kBind,     kClose,    kCopyData, kCopyDone, kCopyFail,
                                 kDescribe, kExecute,  kFlush,    kParse,    kFunctionCall,
                                 kQuery,    kPassword, kSync,     kTerminate};
  return std::ranges::find(kTypes, type) != kTypes.end();
}

std::optional<SaslInitialResponse> decode_sasl_initial_response(std::string_view body) {
  Reader reader(body);
  SaslInitialResponse response{reader.cstring()};
  if (const std::uint32_t length = reader.uint32(); length != kNullLength) {
    // As on the server, a first message may be left out, but not be empty.
    if (length == 0) return std::nullopt;
    response.data = reader.bytes(length);
  }
  return if_finished(reader, response);
}

std::optional<std::string_view> decode_query(std::string_view body) {
  Reader reader(body);
  const std::string_view sql = reader.cstring();
  return if_finished(reader, sql);
}

std::optional<Parse> decode_parse(std::string_view body) {
  Reader reader(body);
  const Parse parse{reader.cstring(), reader.cstring(), read_list(reader, sizeof(std::uint32_t))};
  return if_finished(reader, parse);
}

std::optional<Bind> decode_bind(std::string_view body) {
  Reader reader(body);
  const Bind bind{reader.cstring(), reader.cstring(), read_arguments(reader),
                  read_list(reader, sizeof(std::uint16_t))};
  return if_finished(reader, bind);
}

std::optional<Execute> decode_execute(std::string_view body) {
  Reader reader(body);
  const Execute execute{reader.cstring(), reader.uint32()};
  return if_finished(reader, execute);
}

std::optional<Close> decode_close(std::string_view body) {
  Reader reader(body);
  const Close close{static_cast<Target>(reader.byte()), reader.cstring()};
  return if_finished(reader, close);
}

std::optional<std::uint32_t> decode_function_oid(std::string_view body) {
  Reader reader(body);
  const std::uint32_t oid = reader.uint32();
  read_arguments(reader);
  reader.uint16();
  return if_finished(reader, oid);
}

std::string encode(const Parse& parse) {
  return Writer(kParse)
      .cstring(parse.name)
      .cstring(parse.sql)
      .bytes(parse.parameter_types)
      .finish();
}

std::string encode(const Bind& bind) {
  return Writer(kBind)
      .cstring(bind.portal)
      .cstring(bind.statement)
      .bytes(bind.arguments)
      .bytes(bind.result_formats)
      .finish();
}

std::string encode(const Execute& execute) {
  return Writer(kExecute).cstring(execute.portal).uint32(execute.max_rows).finish();
}

std::string encode(const Close& close) {
  return Writer(kClose).byte(static_cast<char>(close.target)).cstring(close.name).finish();
}

std::string encode(const SaslInitialResponse& response) {
  return Writer(kPassword)
      .cstring(response.mechanism)
      .uint32(static_cast<std::uint32_t>(response.data.size()))
      .bytes(response.data)
      .finish();
}

std::string sasl_response(std::string_view data) { return Writer(kPassword).bytes(data).finish(); }

std::string password(std::string_view text) { return Writer(kPassword).cstring(text).finish(); }

std::string query(std::string_view sql) { return Writer(kQuery).cstring(sql).finish(); }

std::string describe(Target target, std::string_view name) {
  return Writer(kDescribe).byte(static_cast<char>(target)).cstring(name).finish();
}

std::string copy_data(std::string_view data) { return Writer(kCopyData).bytes(data).finish(); }

std::string copy_fail(std::string_view reason) {
  return Writer(kCopyFail).cstring(reason).finish();
}

std::string flush() { return Writer(kFlush).finish(); }

std::string sync() { return Writer(kSync).finish(); }

std::string terminate() { return Writer(kTerminate).finish(); }

std::string text_arguments(std::span<const std::optional<std::string>> values) {
  Writer writer;
  writer.uint16(0).uint16(static_cast<std::uint16_t>(values.size()));
  for (const auto& value : values) {
    writer.uint32(value ? static_cast<std::uint32_t>(value->size()) : kNullLength);
    if (value) writer.bytes(*value);
  }
  return writer.finish().erase(0, kLengthSize);
}

std::string text_argument(std::string_view value) {
  return text_arguments(std::array{std::optional<std::string>(value)});
}

}  // namespace pgtether::protocol::frontend
