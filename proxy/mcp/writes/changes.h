#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proxy/mcp/spool.h"
#include "proxy/mcp/writes/steps.h"
#include "rules/writes/effect.h"

namespace pgtether::mcp::writes {

// The start of the last result that a write's statements gave. It never refuses a row, because that
// would cancel the statement.
class ReturnedRows : public RowSink {
 public:
  explicit ReturnedRows(PageSize size) : size_(size) {}

  bool take(std::span<const Column> columns, const Row& row) override;

  // Counts from 1. It is 0 if no statement had a result.
  std::size_t statement = 0;
  // A JSON array without its closing bracket.
  std::string text = "[";
  std::uint64_t kept = 0;
  std::uint64_t total = 0;
  std::optional<Truncation> truncation;

 private:
  PageSize size_;
};

// What a write's statements did.
struct Changes {
  explicit Changes(PageSize page_size) : page(page_size), returned(page_size) {}

  PageSize page;
  // For each, its command and the rows that it changed. No row data.
  Json statements = Json::array();
  WriteEffect effect;
  ReturnedRows returned;
};

// Runs the steps in the connection's open transaction, until one fails. The session measures them
// and applies the budgets. `outcome` gets the error, the notices, and the columns of the returned
// rows.
Task apply_steps(Connection& connection, std::span<const Step> steps,
                 const session::ScriptDialect& dialect, Changes& changes, Outcome& outcome);

}  // namespace pgtether::mcp::writes
