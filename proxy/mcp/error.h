#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/diagnostic.h"
#include "proxy/mcp/json.h"
#include "rules/violation.h"

namespace pgtether::mcp {

// The codes that only MCP has. The others are the wire's, in rules/violation.h.
enum class Fault : std::uint8_t {
  kInvalidArgument,
  kUnknownProfile,
  kSingleStatementRequired,
  kIncompleteResult,
  kContinuationInvalid,
  kContinuationExpired,
  kDestinationExists,
  kValueNotRepresentable,
  kExportFailed,
  kSandboxLimit,
  kSandboxTooLarge,
  kVersionMismatch,
  kInvalidExtensions,
  kRestoreIncompatible,
  kCommandTimeout,
  kCommandFailed,
  kOrderNotUnique,
  kSyntaxError,
  kUndefinedTable,
  kUndefinedColumn,
  kInvalidSql,
  kConstraintViolation,
  kDataError,
  kTransactionConflict,
  kIdempotencyConflict,
  kWriteInProgress,
  kOutcomeUnknown,
  kStateUnavailable,
  kPermissionDenied,
  kPostgresAuthFailed,
  kPostgresConnectionFailed,
  kPostgresError,
};

// A call that would help next.
struct Handle {
  std::string tool;
  Json arguments = Json::object();
};

struct Error {
  static Error of(Fault fault, std::string message);
  static Error of(Code code, std::string message);
  static Error of(const Violation& violation);
  // For a trip that the adapter raises itself, which no session has recorded.
  static Error from_adapter_trip(Violation violation);
  // `violation` is what the session reported along with it.
  static Error of(const protocol::Diagnostic& diagnostic,
                  const std::optional<Violation>& violation);

  [[nodiscard]] bool is(Fault fault) const;
  [[nodiscard]] bool is(Code wire_code) const { return code == info(wire_code).name; }
  [[nodiscard]] Json to_json() const;

  std::string_view code;
  std::string_view category;
  std::string message;
  std::string hint;
  bool retryable = false;
  // Such as sqlstate, position and phase, where they apply.
  Json details = Json::object();
  std::vector<Handle> handles;
  // Shared by the copies of this error, so that the trip is recorded once.
  std::shared_ptr<std::optional<Violation>> unrecorded_trip;
};

Json make_tables_json(const WriteEffect& effect);

// A server's text, cut short where it would flood the reply.
std::string brief(std::string_view text);

}  // namespace pgtether::mcp
