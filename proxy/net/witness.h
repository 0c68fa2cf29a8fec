#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "proxy/net/boarding.h"
#include "proxy/observe/metrics.h"
#include "proxy/observe/record.h"

// Where what happens turns into log lines, metrics and audit records. All of it is called on the
// worker's own thread.
namespace pgtether::net {

// How much a session has to tell. Nothing, with no audit file and no HTTP.
session::Detail detail_wanted(const Commons& commons);

// The start of each of its trace ids.
std::string session_name(std::uint64_t trace_seed);

// `principal` is null for a client that matches none.
observe::Counts& counts_of(observe::Metrics& metrics, const Principal* principal);
observe::Fields actor_of(const Grant& grant, const Policy& policy);

// Does nothing without an audit file.
void record(Worker& worker, std::string_view event, observe::Fields fields);
// `boarding` is null if it failed before the client said who it is.
void record_login(Worker& worker, const Caller& caller, const Boarding* boarding,
                  const Refusal& refusal);
void record_violation(Worker& worker, const Principal* principal, const Holder& holder,
                      const Violation& violation, std::string_view trace_id);

// Takes down the statements of one session.
class Witness {
 public:
  Witness(const Berth& berth, std::uint64_t trace_seed);

  void on_statement(const session::StatementText& text, session::StatementReport report,
                    const Policy& policy, Instant now);
  void on_transaction(const session::TransactionReport& report, const Policy& policy);

 private:
  const std::shared_ptr<const observe::Fields>& get_actor(const Policy& policy);

  const Berth& berth_;
  std::uint64_t trace_seed_;
  observe::Counts& counts_;
  std::shared_ptr<const observe::Fields> actor_;
  // What `actor_` was made from.
  std::shared_ptr<const Runtime> runtime_;
  std::string policy_version_;
};

}  // namespace pgtether::net
