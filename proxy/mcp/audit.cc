#include "proxy/mcp/audit.h"

#include <initializer_list>
#include <memory>
#include <utility>

#include "proxy/net/audit_brake.h"
#include "proxy/net/witness.h"
#include "proxy/observe/redaction.h"
#include "proxy/session/intervention.h"

namespace pgtether::mcp {
namespace {

using observe::Fields;

void copy_members(Fields& fields, const Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (const Json& value = member(object, key); !value.is_null()) fields.json(key, dump(value));
  }
}

// Not its message, which can quote data.
void add_outcome(Fields& fields, const std::optional<Error>& error) {
  fields.text("outcome", error ? "error" : "ok");
  if (!error) return;
  fields.text("code", error->code);
  copy_members(fields, error->details, {"sqlstate"});
}

// What a write, an export or a sandbox's tool has left in the world.
void add_effect(Fields& fields, const Envelope& reply) {
  const Json& result = reply.result;
  copy_members(fields, result,
               {"committed", "dry_run", "replayed", "rows_changed", "rows_dropped", "tables",
                "destination", "bytes", "sha256"});
  copy_members(fields, reply.error ? reply.error->details : member(result, "receipt"),
               {"transaction_id"});
  fields.text("sandbox", text_of(member(result, "profile")));
}

void record_trip(net::Worker& worker, const Principal& principal, const Violation& violation,
                 std::string_view trace_id) {
  // The adapter enforces its own limits in observe mode too.
  auto policy = std::make_shared<Policy>(*principal.policy);
  policy->mode = Mode::kEnforce;
  net::record_violation(worker, &principal, {principal.name, principal.tenant, policy}, violation,
                        trace_id);
}

}  // namespace

void record_adapter_trip(net::Worker& worker, const Principal& principal,
                         const std::optional<Error>& error, std::string_view trace_id) {
  if (!error || !error->unrecorded_trip) return;
  const std::optional<Violation> violation = std::exchange(*error->unrecorded_trip, std::nullopt);
  if (violation) record_trip(worker, principal, *violation, trace_id);
}

CallRecord::CallRecord(const Tool& tool, Call& call) : tool_(tool.name), call_(call) {
  call.identity.operation = new_operation_id();
}

// NOLINTNEXTLINE(bugprone-exception-escape): it reads only JSON that the adapter has made.
CallRecord::~CallRecord() {
  if (!finished_) write(nullptr);
}

std::optional<Error> CallRecord::check_pause() const {
  net::Worker& worker = call_.service.worker;
  const Principal& principal = *call_.identity.principal;
  if (tool_ == "cancel_query") return std::nullopt;
  const std::optional<Violation> cause = worker.commons().pauses.covers(principal.name)
                                             ? session::paused()
                                             : net::check_audit_backlog(worker.commons());
  if (!cause) return std::nullopt;
  net::record_violation(worker, &principal, {principal.name, principal.tenant, principal.policy},
                        *cause, call_.identity.operation);
  return Error::of(*cause);
}

void CallRecord::finish(const Envelope& reply) {
  finished_ = true;
  const std::string_view trace_id = text_of(member(reply.evidence, "trace_id"));
  record_adapter_trip(call_.service.worker, *call_.identity.principal, reply.error,
                      trace_id.empty() ? call_.identity.operation : trace_id);
  write(&reply);
}

void CallRecord::write(const Envelope* reply) const {
  net::Worker& worker = call_.service.worker;
  const Principal& principal = *call_.identity.principal;
  ++net::counts_of(worker.metrics(), &principal).tool_calls;
  if (!worker.commons().audit) return;

  Fields fields;
  if (reply != nullptr) {
    copy_members(fields, reply->evidence, {"trace_id", "operation_id"});
  } else {
    const auto awaited = call_.operation.lock();
    fields.text("operation_id", awaited ? awaited->id : call_.identity.operation);
  }
  fields.text("principal", principal.name)
      .text("tenant", principal.tenant)
      .text("policy", principal.policy->name)
      .text("policy_version", principal.policy->version)
      .text("tool", tool_)
      .milliseconds("duration_ms", net::now() - started_);
  if (reply != nullptr) {
    add_outcome(fields, reply->error);
    copy_members(fields, reply->evidence, {"page"});
    copy_members(fields, reply->result,
                 {"state", "is_complete", "truncation_reason", "rows_returned", "bytes_returned",
                  "total_rows"});
    add_effect(fields, *reply);
  } else {
    fields.text("outcome", "canceled");
  }
  // Whatever a call that failed did run has records of its own.
  const auto keep = reply != nullptr && reply->error ? net::record_attempt : net::record;
  keep(worker, "tool_call", std::move(fields));
}

void record_operation(net::Worker& worker, const Operation& operation) {
  if (const auto& overflow = operation.spool.overflow();
      overflow && overflow->reason == info(Code::kByteLimit).name) {
    const Violation violation{
        Code::kByteLimit,
        "pgtether: the result exceeds the memory for results that wait to be paged",
        overflow->limit};
    record_trip(worker, *operation.order.grant.principal(), violation, trace_id_of(operation.id));
  }
  if (!worker.commons().audit) return;
  const Json evidence = operation.evidence(0, true);
  const Order& order = operation.order;

  Fields fields;
  copy_members(fields, evidence, {"trace_id"});
  fields.append(net::actor_of(order.grant, operation.policy()));
  copy_members(fields, evidence, {"environment", "role", "snapshot", "budgets"});
  // Guesses at a password could be tried against it.
  if (!observe::may_hold_password(order.statement.sql + dump(order.statement.parameters))) {
    copy_members(fields, evidence, {"input_digest"});
  }
  if (order.is_async) fields.json("async", "true");
  fields.number("rows", operation.outcome.rows)
      .milliseconds("duration_ms", net::now() - operation.started);
  add_outcome(fields, operation.reply ? operation.reply->error : operation.outcome.error);
  if (operation.reply) add_effect(fields, *operation.reply);
  net::record(worker, "operation", std::move(fields));
}

}  // namespace pgtether::mcp
