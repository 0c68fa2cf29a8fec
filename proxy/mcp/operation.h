#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proxy/mcp/keyset.h"
#include "proxy/mcp/spool.h"

namespace pgtether::mcp {

struct Operation;

// What a tool wants run, and how its result is to be paged.
struct Order {
  net::Grant grant;
  Statement statement;
  PageSize page;
  bool require_complete = false;
  bool is_async = false;
  std::vector<Warning> warnings;
  // Adds what is particular to the tool to each page that has a result.
  std::function<void(Envelope&, const Spool&)> embellish;
  // For work whose rows do not go to the spool: it runs in place of the read, keeps the operation's
  // outcome up to date, and gives the reply. Abandoning it must stop it.
  std::function<Async<Envelope>(Connections&, Operation&)> job;
  // Calls that could answer what a partial result cannot.
  std::vector<Handle> alternatives;
  // The approved operation that it is a use of. Its continuations hold only while that stays as it
  // is.
  std::shared_ptr<const ApprovedOperation> approved;
  // Set if that has unique order keys, by which the statement is then read.
  std::optional<Keyset> keyset;
};

// One statement run once, in one snapshot, into a spool. Pages are slices of the spool, so they
// never repeat or skip a row, and a caller that is thinking holds nothing in the database.
struct Operation {
  Operation(Order initial, const std::function<Limit<Bytes>(Operation&, Bytes)>& reserve);

  [[nodiscard]] const Policy& policy() const { return *order.grant.principal()->policy; }
  [[nodiscard]] bool finished() const { return elapsed.has_value(); }
  // It has an error to tell, and no rows.
  [[nodiscard]] bool failed() const;
  // The order for what follows its last page, if it can be read by keyset.
  [[nodiscard]] std::optional<Order> next_leg() const;
  // The statement may be megabytes, and its digest is all that a finished operation needs.
  void forget_statement();
  [[nodiscard]] Json evidence(std::size_t page, bool in_full) const;

  const std::string id;
  Order order;
  Spool spool;
  Outcome outcome;
  // Empty until the statement is forgotten.
  std::string input_digest;
  // What the order's job gave.
  std::optional<Envelope> reply;
  // With a keyset: the last row of each page, and the id of the next leg once that has begun.
  std::vector<Watermark> watermarks;
  std::string successor;

  const Instant started = net::now();
  std::optional<Instant::duration> elapsed;
  // Set when it has finished.
  Instant expires = Instant::max();
  std::chrono::system_clock::time_point expires_on_the_clock;
  // Its share of the principal's max_spool.
  Bytes reserved;

  // Of an async operation: the calls that wait for it, and its work, which refers to all the above.
  std::list<net::Callback> waiters;
  std::optional<Task> work;
};

std::string new_operation_id();
// The trace ids in the log lines of its session begin with an operation's id.
std::string trace_id_of(const std::string& operation_id);
std::int64_t milliseconds_of(Instant::duration time);
Json brief_evidence(const std::string& operation_id, const std::string& trace_id,
                    std::int64_t elapsed_ms);
Json columns_of(const Outcome& outcome);

// Makes the continuation for a page of an operation, counting from 0.
using Minter = std::function<std::string(std::size_t page)>;

// The reply for that page. While the operation runs, it says only so.
Envelope page_of(const Operation& operation, std::size_t page, const Minter& mint);

}  // namespace pgtether::mcp
