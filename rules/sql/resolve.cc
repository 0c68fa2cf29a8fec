#include <algorithm>

#include "rules/sql/settings.h"
#include "rules/sql/statement.h"

namespace pgtether::sql {
namespace {

void assume_the_worst(Statement& outer, const Policy& policy) {
  outer.pure_read = false;
  outer.outlasts_discard = true;
  if (outer.kind != Kind::kFetch) outer.may_write = MayWrite::kYes;
  if (policy.access == Access::kReadOnly) {
    outer.settings = SettingsChange::kUnknown;
  } else if (outer.kind != Kind::kFetch && outer.execution != Execution::kExplains) {
    outer.changes = Changes::kHidden;
  }
}

void inherit_demands(Statement& outer, const Statement& inner) {
  if (inner.refusal && (!outer.refusal || inner.needs > outer.needs)) outer.refusal = inner.refusal;
  outer.needs = std::max(outer.needs, inner.needs);
  outer.outlasts_discard |= inner.outlasts_discard;
}

void resolve_fetch(Statement& fetch, const Statement& cursor) {
  inherit_demands(fetch, cursor);
  // FETCH can also name a portal that was bound to a plain query.
  fetch.pure_read = cursor.declares_pure_read || cursor.pure_read;
  fetch.settings = cursor.settings;
  fetch.reads_only_catalogs = cursor.reads_only_catalogs;
}

// A statement prepared by a Parse message can be of any kind, and EXECUTE runs those too.
void inherit_command(Statement& execute, const Statement& body) {
  execute.is_plain_insert = body.is_plain_insert && execute.pure_read;
  execute.is_destructive_ddl = body.is_destructive_ddl;
  execute.is_alter = body.is_alter;
  execute.is_truncate = body.is_truncate;
  execute.routine = body.routine;
  execute.databases = body.databases;
  execute.overwritten_columns = body.overwritten_columns;
  execute.has_returning = body.has_returning;
  execute.commits_itself = body.commits_itself;
  // Its own body is a span of another text, so what it prepares stays unknown.
  if (body.kind == Kind::kPrepare) return;
  execute.kind = body.kind;
  execute.name = body.name;
  execute.chains = body.chains;
  execute.with_hold = body.with_hold;
  execute.binary = body.binary;
}

void resolve_execute(Statement& outer, const Statement& body) {
  if (outer.execution == Execution::kRuns) inherit_command(outer, body);
  inherit_demands(outer, body);
  outer.pure_read = outer.pure_read && body.pure_read;
  outer.may_write = std::max(outer.may_write, body.may_write);
  outer.unfiltered_write = body.unfiltered_write;
  outer.settings = combine(outer.settings, body.settings);
  outer.reads_only_catalogs = body.reads_only_catalogs && outer.needs == Access::kReadOnly;
  if (body.changes != Changes::kNone) {
    outer.changes = outer.execution == Execution::kRuns ? body.changes : Changes::kHidden;
  }
  if (!body.plannable) outer.plannable.reset();
}

// Planning a write is a read, but planning can evaluate a denied function.
void resolve_explain(Statement& explain, const Statement& body) {
  if (body.refusal && body.refusal->code == Code::kStatementDenied) inherit_demands(explain, body);
  explain.pure_read = explain.pure_read && !explain.refusal;
}

}  // namespace

Statement resolve(Statement outer, const Statement* inner, const Policy& policy) {
  if (inner == nullptr) {
    assume_the_worst(outer, policy);
  } else if (outer.kind == Kind::kFetch) {
    resolve_fetch(outer, *inner);
  } else if (outer.execution == Execution::kExplains) {
    resolve_explain(outer, *inner);
  } else {
    resolve_execute(outer, *inner);
    // It runs a third statement, of which nothing is known here.
    if (!inner->executes.empty() || inner->kind == Kind::kFetch) assume_the_worst(outer, policy);
  }
  return outer;
}

}  // namespace pgtether::sql
