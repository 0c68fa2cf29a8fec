#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// The messages that a client sends. Decoded ones are views into the body they came from.
namespace pgtether::protocol::frontend {

inline constexpr char kBind = 'B';
inline constexpr char kClose = 'C';
inline constexpr char kCopyData = 'd';
inline constexpr char kCopyDone = 'c';
inline constexpr char kCopyFail = 'f';
inline constexpr char kDescribe = 'D';
inline constexpr char kExecute = 'E';
inline constexpr char kFlush = 'H';
inline constexpr char kFunctionCall = 'F';
inline constexpr char kParse = 'P';
inline constexpr char kPassword = 'p';  // also each SASL and GSS response
inline constexpr char kQuery = 'Q';
inline constexpr char kSync = 'S';
inline constexpr char kTerminate = 'X';

bool is_known_type(char type);

enum class Target : char { kStatement = 'S', kPortal = 'P' };

// Counted lists stay in their wire form, because they are only ever passed on.
inline constexpr std::string_view kEmptyList{"\0\0", 2};
inline constexpr std::string_view kNoArguments{"\0\0\0\0", 4};
inline constexpr std::string_view kAllBinary{"\0\1\0\1", 4};

struct Parse {
  std::string_view name;
  std::string_view sql;
  std::string_view parameter_types = kEmptyList;
};

struct Bind {
  std::string_view portal;
  std::string_view statement;
  std::string_view arguments = kNoArguments;  // the formats, then the values
  std::string_view result_formats = kEmptyList;
};

struct Execute {
  std::string_view portal;
  std::uint32_t max_rows = 0;
};

struct Close {
  Target target;
  std::string_view name;
};

struct SaslInitialResponse {
  std::string_view mechanism;
  std::string_view data;
};

std::optional<SaslInitialResponse> decode_sasl_initial_response(std::string_view body);
std::optional<std::string_view> decode_query(std::string_view body);
std::optional<Parse> decode_parse(std::string_view body);
std::optional<Bind> decode_bind(std::string_view body);
std::optional<Execute> decode_execute(std::string_view body);
std::optional<Close> decode_close(std::string_view body);
std::optional<std::uint32_t> decode_function_oid(std::string_view body);

std::string encode(const Parse& parse);
std::string encode(const Bind& bind);
std::string encode(const Execute& execute);
std::string encode(const Close& close);
std::string encode(const SaslInitialResponse& response);
std::string sasl_response(std::string_view data);
std::string password(std::string_view text);
std::string query(std::string_view sql);
std::string describe(Target target, std::string_view name);
std::string copy_data(std::string_view data);
std::string copy_fail(std::string_view reason);
std::string flush();
std::string sync();
std::string terminate();

// Bind::arguments for parameters in text format.
std::string text_arguments(std::span<const std::optional<std::string>> values);
std::string text_argument(std::string_view value);

}  // namespace pgtether::protocol::frontend
