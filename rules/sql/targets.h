#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rules/sql/reading.h"

// The level that a command needs often depends on the relation that it acts on.
namespace pgtether::sql {

struct WriteTarget {
  QualifiedName table;
  bool excludes_children = false;
};

// After `verb`, which is INSERT, UPDATE, DELETE or MERGE.
WriteTarget read_write_target(Reading& reading, const Token& verb);
UnfilteredWrite describe_unfiltered_write(const TokenStream& tokens, const WriteTarget& target,
                                          const Token& verb);
void require_for_write(Reading& reading, const QualifiedName& table, std::string_view command);

// The columns in the SET clause of `text`, as the server spells them. Empty unless it is an UPDATE.
std::vector<std::string> read_assigned_columns(std::string_view text, Dialect dialect);

// After the INTO of a SELECT.
void read_select_into(Reading& reading);

// Consumes [GLOBAL | LOCAL] TEMP[ORARY].
bool accept_temporary(TokenStream& tokens);
// Consumes the name of a relation to be created.
void read_new_relation(Reading& reading, bool temporary, std::string_view verb,
                       std::string_view object);

// Consumes the names of relations for DDL, which needs less where they are all temporary.
void read_existing_relations(Reading& reading, std::string_view verb, std::string_view object = {});

}  // namespace pgtether::sql
