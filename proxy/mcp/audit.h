#pragma once

#include <optional>
#include <string>

#include "proxy/mcp/tools.h"

// MCP's part of the audit trail. Statements are recorded by their sessions, which know the
// operation from their grants.
namespace pgtether::mcp {

// Records one tool call, also if it is abandoned. It gives the call an operation id.
class CallRecord {
 public:
  CallRecord(const Tool& tool, Call& call);
  CallRecord(const CallRecord&) = delete;
  CallRecord& operator=(const CallRecord&) = delete;
  ~CallRecord();

  // The error if an operator has paused the caller, or the audit file is not taking its records.
  [[nodiscard]] std::optional<Error> check_pause() const;
  void finish(const Envelope& reply);

 private:
  void write(const Envelope* reply) const;

  std::string tool_;
  Call& call_;
  Instant started_ = net::now();
  bool finished_ = false;
};

// Counts and logs the trip behind `error`, if it came from Error::from_adapter_trip().
void record_adapter_trip(net::Worker& worker, const Principal& principal,
                         const std::optional<Error>& error, std::string_view trace_id);

// Records the end of an operation's work, with all its evidence.
void record_operation(net::Worker& worker, const Operation& operation);

}  // namespace pgtether::mcp
