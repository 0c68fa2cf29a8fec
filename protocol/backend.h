#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The messages that a server sends. Decoded ones are views into the body they came from.
namespace pgtether::protocol::backend {

inline constexpr char kAuthentication = 'R';
inline constexpr char kBackendKeyData = 'K';
inline constexpr char kBindComplete = '2';
inline constexpr char kCloseComplete = '3';
inline constexpr char kCommandComplete = 'C';
inline constexpr char kCopyData = 'd';
inline constexpr char kCopyDone = 'c';
inline constexpr char kCopyInResponse = 'G';
inline constexpr char kCopyOutResponse = 'H';
inline constexpr char kDataRow = 'D';
inline constexpr char kEmptyQueryResponse = 'I';
inline constexpr char kErrorResponse = 'E';
inline constexpr char kFunctionCallResponse = 'V';
inline constexpr char kNegotiateProtocolVersion = 'v';
inline constexpr char kNoData = 'n';
inline constexpr char kNoticeResponse = 'N';
inline constexpr char kNotificationResponse = 'A';
inline constexpr char kParameterDescription = 't';
inline constexpr char kParameterStatus = 'S';
inline constexpr char kParseComplete = '1';
inline constexpr char kPortalSuspended = 's';
inline constexpr char kReadyForQuery = 'Z';
inline constexpr char kRowDescription = 'T';

enum class TransactionStatus : char { kIdle = 'I', kInBlock = 'T', kFailed = 'E' };

enum class AuthRequest : std::uint32_t {  // NOLINT(performance-enum-size): its size on the wire
  kOk = 0,
  kCleartextPassword = 3,
  kMd5Password = 5,
  kSasl = 10,
  kSaslContinue = 11,
  kSaslFinal = 12,
};

struct Authentication {
  AuthRequest request;
  std::string_view data;
};

struct ParameterStatus {
  std::string_view name;
  std::string_view value;
};

// What a CancelRequest must present.
struct CancelKey {
  std::uint32_t pid = 0;
  std::string secret;
};

std::optional<Authentication> decode_authentication(std::string_view body);
std::optional<CancelKey> decode_cancel_key(std::string_view body);
std::optional<ParameterStatus> decode_parameter_status(std::string_view body);
std::optional<TransactionStatus> decode_ready_for_query(std::string_view body);

// Whether the data of an AuthenticationSASL names `mechanism`.
bool offers(std::string_view mechanisms, std::string_view mechanism);

// The number that ends a CommandComplete's tag, as in "UPDATE 3".
std::optional<std::uint64_t> rows_in_tag(std::string_view body);

struct Column {
  std::string name;
  std::uint32_t type = 0;
  bool can_be_wide = false;
  // Such as a numeric's precision and scale. Negative if there is none.
  std::int32_t modifier = -1;
};

// Of a malformed list, these give what comes before the fault.
std::vector<Column> decode_row_description(std::string_view body);
std::vector<std::uint32_t> decode_parameter_description(std::string_view body);

using Row = std::vector<std::optional<std::string_view>>;
// Fills `row`, whose memory then serves a whole result.
void decode_data_row(std::string_view body, Row& row);

// As much of a DataRow's first value as `body` holds. Null reads as empty.
std::string_view first_value(std::string_view body);

// The same for all its values.
std::vector<std::string> copy_values(std::string_view body);

std::string encode(const Authentication& authentication);
std::string encode(const CancelKey& key);
std::string encode(const ParameterStatus& status);
std::string offer_scram(bool with_channel_binding);
std::string ready_for_query(TransactionStatus status);
std::string negotiate_protocol_version(std::uint32_t version,
                                       std::span<const std::string> unknown_options);

}  // namespace pgtether::protocol::backend
