#pragma once

#include <string_view>

#include "protocol/diagnostic.h"
#include "proxy/session/report.h"
#include "rules/policy.h"
#include "rules/violation.h"

namespace pgtether::session {

// Hears what a session has to tell beyond its two sockets.
class Observer {
 public:
  virtual ~Observer() = default;

  // A budget tripped or a statement was refused, or would have been if `policy` were enforced.
  virtual void on_violation(const Violation& violation, const Policy& policy,
                            std::string_view trace_id) = 0;

  // A statement has ended. It is called only as Setup::detail asks.
  virtual void on_statement(const StatementText& /*text*/, StatementReport&& /*report*/,
                            const Policy& /*policy*/) {}

  // Follows the reports of the transaction's statements, and likewise is called only as
  // Setup::detail asks.
  virtual void on_transaction(const TransactionReport& /*report*/, const Policy& /*policy*/) {}

  // The first value of each row that Session::send_aside() brings.
  virtual void on_aside(std::string_view /*value*/) {}

  // Why the session ends, also where the client cannot be told because it has half a row.
  virtual void on_fatal(const protocol::Diagnostic& /*error*/) {}

  // Whether the server takes client_connection_check_interval, once a session has tried it.
  virtual void on_connection_check_tried(bool supported) = 0;
};

}  // namespace pgtether::session
