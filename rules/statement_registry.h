#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/meter.h"
#include "rules/policy.h"
#include "rules/sql/statement.h"

namespace pgtether {

// The properties of the reader's next statement. An empty text is a read that does nothing.
sql::Statement read_statement(sql::StatementReader& reader);

// Parse takes any statement, and EXECUTE and FETCH can then reach it. No driver does that with
// statements whose effects the session has to follow, or in chains.
Violation too_indirect();

// A statement that the server holds. The text is kept so that a new policy can judge it again.
class PreparedStatement {
 public:
  PreparedStatement(std::string_view text, sql::Dialect dialect,
                    std::shared_ptr<const Policy> policy);

  const sql::Statement& get_statement_info(const std::shared_ptr<const Policy>& policy);

  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] sql::Dialect dialect() const { return dialect_; }
  [[nodiscard]] bool is_single() const { return is_single_; }

  std::string parameter_types;

 private:
  void judge();

  std::string text_;
  sql::Dialect dialect_;
  std::shared_ptr<const Policy> policy_;
  sql::Statement statement_info_;
  bool is_single_ = true;
};

// A portal or cursor: the server keeps both under one set of names.
struct Portal {
  // The statement that was bound, or the DECLARE. Null if a function made it.
  std::shared_ptr<PreparedStatement> source;
  bool bound = false;
  bool with_hold = false;
  bool binary = false;
  // From its Bind message. They are kept only for a statement that the proxy may have to replay.
  std::string arguments;
  std::string result_formats;

  bool has_started = false;
  Tally tally;
  // Rows have been dropped from it, so what it returned next would not follow on.
  std::optional<Violation> tripped;
};

// One run of a statement.
struct Execution {
  // With EXECUTE and FETCH resolved to what they run.
  sql::Statement statement_info;
  // What the spans in `statement_info` refer to.
  std::string_view text;
  sql::Dialect dialect;
  // Where the rows are counted, if that goes on across fetches.
  std::shared_ptr<Portal> portal;
  // Keeps `text` alive.
  std::shared_ptr<PreparedStatement> source;
};

// Mirrors the server's prepared statements, portals and cursors.
//
// A Bind must be judged before the server has answered the Parse ahead of it. So changes apply at
// once, under the number of the request that makes them, and are undone if that request fails.
class StatementRegistry {
 public:
  using PolicyPtr = std::shared_ptr<const Policy>;

  // A driver that names no statements parses the same text again for each row of a batch.
  [[nodiscard]] std::shared_ptr<PreparedStatement> prepare(std::string_view sql,
                                                           std::string_view parameter_types,
                                                           sql::Dialect dialect,
                                                           const PolicyPtr& policy) const;
  // Null removes the entry.
  void set_statement(std::string_view name, std::shared_ptr<PreparedStatement> prepared,
                     std::uint64_t request);
  void set_portal(std::string_view name, std::shared_ptr<Portal> portal, std::uint64_t request);

  void undo_from(std::uint64_t request);
  void confirm() { undo_log_.clear(); }
  void shrink() { undo_log_.shrink_to_fit(); }

  // A simple Query drops both.
  void forget_unnamed();
  void end_transaction();
  // Applies a PREPARE, DEALLOCATE, DECLARE, CLOSE or DISCARD that the server has completed.
  void follow(const Execution& execution, const PolicyPtr& policy);

  Execution resolve(Execution execution, const PolicyPtr& policy, int depth = 0);
  Execution resolve_statement(std::string_view name, const PolicyPtr& policy);
  Execution resolve_portal(std::string_view name, const PolicyPtr& policy, int depth = 0);

  // One that the end of the transaction would close.
  [[nodiscard]] bool has_named_portal() const;

  // Refuses one more statement when the session holds too much SQL already.
  [[nodiscard]] std::optional<Violation> check_room() const;

 private:
  struct Undo {
    std::uint64_t request;
    std::string name;
    bool is_portal;
    std::shared_ptr<PreparedStatement> statement;
    std::shared_ptr<Portal> portal;
  };

  [[nodiscard]] std::shared_ptr<PreparedStatement> statement(std::string_view name) const;
  std::shared_ptr<PreparedStatement> swap_statement(std::string_view name,
                                                    std::shared_ptr<PreparedStatement> next);
  std::shared_ptr<Portal> swap_portal(std::string_view name, std::shared_ptr<Portal> next);
  void forget_named_statements();

  absl::flat_hash_map<std::string, std::shared_ptr<PreparedStatement>> statements_;
  absl::flat_hash_map<std::string, std::shared_ptr<Portal>> portals_;
  std::vector<Undo> undo_log_;
  std::size_t held_bytes_ = 0;
};

}  // namespace pgtether
