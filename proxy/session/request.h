#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/diagnostic.h"
#include "rules/statement_registry.h"

namespace pgtether::session {

// The reply that ends a request.
enum class Expect : std::uint8_t {
  kAcknowledgement,  // Parse, Bind, Close
  kDescription,      // Describe
  kResult,           // Execute, FunctionCall, and a Query up to its CommandComplete
  kReady,            // Sync, and the end of a Query or FunctionCall
};

// Who asked, which decides what the client gets to see.
enum class Origin : std::uint8_t {
  kClient,    // everything
  kStandIn,   // sent in place of a client's message: what that message would have shown
  kInternal,  // the proxy's own SQL: only an error, since that aborts the client's transaction
  kAside,     // the same, for the session's owner, who gets the values
  kProbe,     // nothing; an error goes to the request's InternalResult
};

// What becomes of the message that ends a result.
enum class Completion : std::uint8_t { kDeliver, kHold, kHide };

// In text format. A null reads as an empty string.
using InternalRow = std::vector<std::string>;
using InternalRows = std::vector<InternalRow>;

// Collects what the proxy's own statements return. It must outlive their requests.
struct InternalResult {
  InternalRows rows;
  std::optional<protocol::Diagnostic> error;
  // Called as each statement completes, before any later reply is read.
  std::function<void()> on_complete;
};

// Something sent upstream, for which the server owes a reply.
struct Request {
  Expect expect = Expect::kAcknowledgement;
  Origin origin = Origin::kClient;
  Completion completion = Completion::kDeliver;
  // Its effect cannot be taken back, so the server's answer stands: a trip can only cancel.
  bool final = false;
  bool hides_notices = false;
  // The server describes a write's rows only once the write has succeeded.
  bool defers_description = false;
  // A probe whose notices are the client's: the scanner's, which precede all of a Query's results.
  bool probes_syntax = false;
  bool reads_only_catalogs = false;
  bool copy_header = false;
  bool changes_in_tag = false;
  // The effect query follows it.
  bool is_measured = false;
  // Its tag is ROLLBACK, although the transaction goes on.
  bool rolls_back_to_savepoint = false;
  // A lone, short row is held with the completion, so that the statement can still be replayed.
  bool holds_first_row = false;
  // From an error's position in the text that was sent to that in the text that the client wrote.
  std::ptrdiff_t position_shift = 0;
  // The text that was sent, where it stands in for a Query, in which $1 means nothing.
  std::string_view parameterless_sql;
  std::shared_ptr<Portal> portal;
  InternalResult* result = nullptr;
  std::uint64_t number = 0;

  // Nothing has to wait for an aside, because it cannot trip.
  [[nodiscard]] bool holds_gate() const {
    return expect == Expect::kResult && origin != Origin::kAside;
  }
  [[nodiscard]] bool visible() const {
    return origin == Origin::kClient || origin == Origin::kStandIn;
  }
  [[nodiscard]] bool shows_notices() const { return visible() ? !hides_notices : probes_syntax; }
};

// A request whose rows go to `result`, if that is not null, and whose completion nobody sees.
inline Request make_internal_request(Origin origin = Origin::kInternal,
                                     InternalResult* result = nullptr) {
  return {.origin = origin, .completion = Completion::kHide, .result = result};
}

// The same for housekeeping, which can follow a commit, so a deadline must not fail it.
inline Request make_final_request(Origin origin, InternalResult* result = nullptr) {
  return {.origin = origin, .completion = Completion::kHide, .final = true, .result = result};
}

}  // namespace pgtether::session
