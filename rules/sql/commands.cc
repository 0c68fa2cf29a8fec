#include "rules/sql/commands.h"

#include <array>
#include <cstdint>

#include "rules/sql/calls.h"
#include "rules/sql/catalog_reads.h"
#include "rules/sql/ddl.h"
#include "rules/sql/explain.h"
#include "rules/sql/options.h"
#include "rules/sql/prepared.h"
#include "rules/sql/query.h"
#include "rules/sql/routines.h"
#include "rules/sql/settings.h"
#include "rules/sql/targets.h"

namespace pgtether::sql {
namespace {

void read_begin(Reading& reading) {
  reading.statement.kind = Kind::kBegin;
  read_transaction_modes(reading, "BEGIN");
}

void read_commit(Reading& reading) {
  reading.statement.kind = Kind::kCommit;
  reading.statement.commits_itself = true;
  reading.statement.chains = reading.tokens.skip_past("and chain");
}

// The name is the last token, whichever optional words precede it.
void read_savepoint_name(Reading& reading, Kind kind) {
  reading.statement.kind = kind;
  while (!reading.tokens.done()) reading.statement.name = reading.take_name();
}

void read_rollback(Reading& reading) {
  reading.tokens.accept_any("work", "transaction");
  if (reading.tokens.accept("to")) {
    read_savepoint_name(reading, Kind::kRollbackToSavepoint);
    return;
  }
  reading.statement.kind = Kind::kRollback;
  reading.statement.chains = reading.tokens.accept("and chain");
}

void read_savepoint(Reading& reading) { read_savepoint_name(reading, Kind::kSavepoint); }

void read_release(Reading& reading) { read_savepoint_name(reading, Kind::kReleaseSavepoint); }

// "constraints" can also be the first part of a custom setting's name.
void read_set_or_set_constraints(Reading& reading) {
  if (reading.tokens.at("constraints") && reading.tokens.following().is_name() &&
      !reading.tokens.following().is_any("to", "from")) {
    reading.statement.kind = Kind::kSetConstraints;
    reading.may_run_user_code = true;
  } else {
    read_set(reading);
  }
}

// "transaction" can also be the name of a prepared statement.
void read_prepare_or_prepare_transaction(Reading& reading) {
  if (!reading.tokens.at("transaction") || reading.tokens.following().kind != TokenKind::kString) {
    read_prepare(reading);
    return;
  }
  reading.statement.kind = Kind::kPrepareTransaction;
  reading.statement.commits_itself = true;
  reading.demands.require(Access::kUnrestricted, "PREPARE TRANSACTION");
}

void read_discard_all(Reading& reading) {
  reading.statement.kind = Kind::kDiscardAll;
  reading.statement.commits_itself = true;
  note_change(reading, SettingsChange::kReset);
}

void read_show(Reading& reading) {
  reading.is_read = true;
  reading.statement.reads_only_catalogs = true;
}

void read_call(Reading& reading) {
  // A copy of the stream, so that the name is still checked as a call.
  const Token procedure = TokenStream(reading.tokens).take_qualified_name().name;
  reading.statement.name = reading.tokens.name_of(procedure).view();
  reading.statement.routine = Routine::kProcedure;
  note_change(reading, SettingsChange::kUnknown);
}

// Each level may take the locks that its own statements take. ROW SHARE holds up next to nothing
// that a read does not, whereas ROW EXCLUSIVE would stop others from building an index.
void read_lock(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  tokens.skip_past("in");
  if (tokens.at("access share") || tokens.at("row share")) return;
  reading.demands.require(tokens.at("row") ? Access::kReadWrite : Access::kSchema, "LOCK");
}

void read_copied_query(Reading& reading) {
  Statement& statement = reading.statement;
  read_query(reading);
  reading.tokens.accept(')');
  if (statement.changes != Changes::kNone) statement.changes = Changes::kHidden;
  statement.is_plain_insert = false;
  statement.routine = Routine::kNone;
  statement.has_returning = false;
}

void read_copied_table(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  tokens.accept("binary");
  const std::size_t start = tokens.offset();
  const QualifiedName table = tokens.take_qualified_name();
  const Span span = reading.span_from(start);
  if (tokens.at('(')) tokens.skip();
  if (tokens.at("from")) {
    require_for_write(reading, table, "COPY FROM");
    reading.statement.changes = Changes::kInTag;
    for (TokenStream options = tokens; !options.done();) {
      reading.statement.copy_freeze |= options.name_of(options.take()) == "freeze";
    }
    return;
  }
  CatalogReads catalogs(tokens.dialect().encoding);
  catalogs.add_relation(table);
  reading.statement.reads_only_catalogs = catalogs.only_catalogs();
  reading.statement.plannable = Plannable{"TABLE ", span};
  reading.is_read = true;
}

bool asks_for_header(TokenStream tokens) {
  tokens.accept("with");
  if (tokens.at('(')) return take_option_list(tokens, "header");
  // In the older syntax the word can also be a column, after FORCE QUOTE.
  while (!tokens.done() && !tokens.at("header")) {
    if (tokens.accept_any("force quote", ',') && tokens.done()) break;
    tokens.take();
  }
  return !tokens.done();
}

void read_copy(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  if (tokens.accept('(')) {
    read_copied_query(reading);
  } else {
    read_copied_table(reading);
  }
  // The server takes either word to mean the client, whatever the direction.
  const bool inward = tokens.at("from");
  if (!tokens.accept_any("from", "to") || !tokens.accept_any("stdin", "stdout")) {
    reading.demands.require_unrestricted("COPY with a file or program on the server");
    return;
  }
  reading.statement.copies_in = inward;
  reading.statement.copy_header = !inward && asks_for_header(tokens);
}

enum class Trait : std::uint8_t { kNone, kCommitsItself, kMayRunUserCode };

struct Command {
  std::string_view words;
  void (*read)(Reading&) = nullptr;
  Access needs = Access::kReadOnly;  // at least
  Trait trait = Trait::kNone;
};

// The first match counts. Whether REINDEX or CLUSTER commits depends on the table.
constexpr auto kCommands = std::to_array<Command>({
    {"begin", read_begin},
    {"start transaction", read_begin},
    {"commit prepared", nullptr, Access::kUnrestricted, Trait::kCommitsItself},
    {"commit", read_commit},
    {"end", read_commit},
    {"rollback prepared", nullptr, Access::kUnrestricted, Trait::kCommitsItself},
    {"rollback", read_rollback},
    {"abort", read_rollback},
    {"savepoint", read_savepoint},
    {"release", read_release},
    {"set", read_set_or_set_constraints},
    {"reset", read_reset},
    {"show", read_show},
    {"discard all", read_discard_all},
    {"discard"},
    {"prepare", read_prepare_or_prepare_transaction},
    {"execute", read_execute, Access::kReadOnly, Trait::kMayRunUserCode},
    {"deallocate", read_deallocate},
    {"declare", read_declare, Access::kReadOnly, Trait::kMayRunUserCode},
    {"fetch", read_fetch, Access::kReadOnly, Trait::kMayRunUserCode},
    {"move", read_fetch, Access::kReadOnly, Trait::kMayRunUserCode},
    {"close", read_close},
    {"explain", read_explain, Access::kReadOnly, Trait::kMayRunUserCode},
    {"copy", read_copy, Access::kReadOnly, Trait::kMayRunUserCode},
    {"lock", read_lock},
    {"listen"},
    {"unlisten"},
    {"notify", nullptr, Access::kReadWrite},
    {"call", read_call, Access::kReadWrite, Trait::kMayRunUserCode},
    {"create", read_create, Access::kReadOnly, Trait::kMayRunUserCode},
    {"alter", read_alter, Access::kReadOnly, Trait::kMayRunUserCode},
    {"drop", read_drop, Access::kReadOnly, Trait::kMayRunUserCode},
    {"truncate", read_truncate, Access::kReadOnly, Trait::kMayRunUserCode},
    {"analyze", read_analyze},
    {"analyse", read_analyze},
    {"grant", read_grant},
    {"revoke", read_revoke},
    {"do", read_do, Access::kReadOnly, Trait::kMayRunUserCode},
    {"comment", nullptr, Access::kSchema},
    {"security label", nullptr, Access::kSchema},
    {"refresh materialized view", nullptr, Access::kSchema, Trait::kMayRunUserCode},
    {"vacuum", nullptr, Access::kSchema, Trait::kCommitsItself},
    {"reindex", nullptr, Access::kSchema, Trait::kCommitsItself},
    {"cluster", nullptr, Access::kSchema, Trait::kCommitsItself},
    {"checkpoint", nullptr, Access::kUnrestricted},
    {"load", nullptr, Access::kUnrestricted},
    {"import foreign schema", nullptr, Access::kUnrestricted},
    {"reassign owned", nullptr, Access::kUnrestricted},
});

void read_utility(Reading& reading) {
  for (const Command& command : kCommands) {
    if (!reading.tokens.accept(command.words)) continue;
    reading.demands.require(command.needs, command.words);
    reading.statement.commits_itself = command.trait == Trait::kCommitsItself;
    reading.may_run_user_code = command.trait == Trait::kMayRunUserCode;
    if (command.read != nullptr) command.read(reading);
    return;
  }
  reading.demands.require_unrestricted("a statement of a kind that pgtether does not know");
}

}  // namespace

void read_command(Reading& reading) {
  reading.command_start = reading.tokens.offset();
  if (at_query(reading.tokens)) {
    reading.may_run_user_code = true;
    read_query(reading);
  } else {
    read_utility(reading);
  }
  read_calls(reading);
}

}  // namespace pgtether::sql
