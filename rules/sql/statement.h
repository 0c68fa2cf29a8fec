#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/policy.h"
#include "rules/sql/dialect.h"
#include "rules/violation.h"

namespace pgtether::sql {

// A range of bytes in the text that a statement was read from.
struct Span {
  std::size_t offset = 0;
  std::size_t length = 0;

  [[nodiscard]] std::string_view in(std::string_view text) const {
    return text.substr(offset, length);
  }
};

// The kinds that change state which a session has to follow.
enum class Kind : std::uint8_t {
  kOther,
  kBegin,
  kCommit,  // also END
  kRollback,
  kPrepareTransaction,
  kSavepoint,
  kReleaseSavepoint,
  kRollbackToSavepoint,
  kPrepare,
  kDeallocate,
  kDeclare,
  kFetch,  // also MOVE
  kClose,
  kDiscardAll,
  kSetConstraints,
  kCreateDatabase,
  kRenameDatabase,
  kDropDatabase,
};

// What the text shows of the rows that a statement changes.
enum class Changes : std::uint8_t {
  kNone,
  kInTag,   // INSERT, UPDATE, DELETE, MERGE, COPY FROM: the tag counts the rows of the target
  kHidden,  // a writing CTE, EXPLAIN ANALYZE of a write, COPY (write) TO
};

// Whether running a statement can change or drop rows, by any route.
enum class MayWrite : std::uint8_t {
  kNo,
  kIndirectly,  // a read with no user function in its text; a view or an operator could call one
  kYes,
};

// A statement whose whole purpose is to run procedural code.
enum class Routine : std::uint8_t {
  kNone,
  kFunction,  // a query that reads no relation, and calls a function that is not a known built-in
  kProcedure,
  kDoBlock,
};

// The target of an UPDATE or DELETE that has no WHERE clause and no join.
struct UnfilteredWrite {
  // Quoted as for to_regclass().
  std::string table;
  bool is_delete = false;
  bool excludes_children = false;  // ONLY
};

// What a statement may do to the managed settings.
enum class SettingsChange : std::uint8_t {
  kNone,
  kSession,  // sets one of them, by SET or by set_config with a literal name
  kLocal,    // the same, until the transaction ends
  kReset,    // RESET, SET … TO DEFAULT, RESET ALL, DISCARD ALL
  kUnknown,  // set_config with a computed name, UPDATE pg_settings, DO, CALL
};

// What a statement does with the prepared statement that it names.
enum class Execution : std::uint8_t {
  kRuns,      // EXECUTE
  kExplains,  // EXPLAIN EXECUTE, which only plans it
  kWraps,     // EXPLAIN ANALYZE EXECUTE, CREATE TABLE AS EXECUTE: runs it, but keeps its rows
};

// What to put after EXPLAIN to learn a statement's cost: `prefix`, then the text of `span`.
struct Plannable {
  std::string_view prefix;
  Span span;
};

// What the tokens of one statement tell, under one policy.
struct Statement {
  // From the end of the statement before, so comments stay, to just past its own semicolon.
  Span span;
  Kind kind = Kind::kOther;
  // The prepared statement, cursor or savepoint that `kind` acts on, or the procedure of a CALL, as
  // the server spells it. Empty for ALL.
  std::string name;
  // The prepared statement that it runs by EXECUTE, also under EXPLAIN or CREATE TABLE AS.
  std::string executes;
  Execution execution = Execution::kRuns;
  // The statement that a PREPARE prepares.
  Span body;

  // The lowest level that allows it, and why the policy refuses it, if it does.
  Access needs = Access::kReadOnly;
  std::optional<Violation> refusal;
  // If not empty, the refusal lapses when each of these unqualified names, as the server spells
  // them, resolves to a temporary relation.
  std::vector<std::string> only_if_temporary;

  // The databases that it creates, alters or drops, and then a new name or a template.
  std::vector<std::string> databases;

  // The columns whose type it changes by a USING expression that does not refer to them.
  std::vector<std::string> overwritten_columns;

  Changes changes = Changes::kNone;
  MayWrite may_write = MayWrite::kYes;
  Routine routine = Routine::kNone;
  std::optional<UnfilteredWrite> unfiltered_write;
  SettingsChange settings = SettingsChange::kNone;
  std::optional<Plannable> plannable;

  // In a read-only transaction it leaves nothing that a rollback would undo.
  bool pure_read = false;
  // A DECLARE whose query is a pure read, as its FETCHes then are.
  bool declares_pure_read = false;
  // An INSERT … VALUES that returns no rows and calls only built-in functions, so an abort undoes
  // all that it does.
  bool is_plain_insert = false;
  // DROP, TRUNCATE, or ALTER with a DROP action or with `overwritten_columns`.
  bool is_destructive_ddl = false;
  // Where an ALTER gives a table a new file, it has copied the rows into it.
  bool is_alter = false;
  bool is_truncate = false;
  // Its work is permanent once it completes, without waiting for Sync: COMMIT, VACUUM, CREATE
  // DATABASE, and the others that cannot run inside a transaction block.
  bool commits_itself = false;
  // DISCARD ALL might not undo it: the random seed stays, and a custom setting stays defined.
  bool outlasts_discard = false;
  bool reads_only_catalogs = false;
  bool has_returning = false;
  bool copies_in = false;    // COPY … FROM STDIN
  bool copy_freeze = false;  // COPY … FROM with FREEZE, which fails while another portal is open
  bool copy_header = false;  // COPY … TO STDOUT with HEADER on, whose first line is no row
  bool chains = false;       // COMMIT or ROLLBACK … AND CHAIN
  bool with_hold = false;    // DECLARE … WITH HOLD
  bool binary = false;       // DECLARE … BINARY
};

// COMMIT, ROLLBACK and PREPARE TRANSACTION.
bool ends_transaction(const Statement& statement);
// Those, BEGIN and the savepoint statements.
bool controls_transaction(const Statement& statement);

// Reads the statements of a text one by one, in time linear in the text. Empty ones are skipped.
class StatementReader {
 public:
  // `text` and `policy` must outlive the reader. Reading starts at `offset`, which is 0 or the end
  // of an earlier statement's span.
  StatementReader(std::string_view text, Dialect dialect, const Policy& policy,
                  std::size_t offset = 0)
      : text_(text), dialect_(dialect), policy_(&policy), offset_(offset) {}

  std::optional<Statement> next();
  // Whether nothing but white space, comments and semicolons is left.
  [[nodiscard]] bool at_end() const;

 private:
  std::string_view text_;
  Dialect dialect_;
  const Policy* policy_;
  std::size_t offset_;
};

// Whether another dialect could read different tokens from `text`.
bool depends_on_dialect(std::string_view text);

// Completes an EXECUTE with the facts of the statement that it runs, or a FETCH with those of its
// cursor's query. `inner` is null where the proxy never saw that, and the worst is then assumed.
Statement resolve(Statement outer, const Statement* inner, const Policy& policy);

// A FunctionCall message, which names its function by OID.
Statement function_call(std::uint32_t oid, const Policy& policy);

}  // namespace pgtether::sql
