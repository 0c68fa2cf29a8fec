#include "rules/statement_registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace pgtether {
namespace {

// The server tells names apart by their first 63 bytes.
std::string key_of(std::string_view name) { return std::string(name.substr(0, 63)); }

std::size_t weight_of(const std::shared_ptr<PreparedStatement>& prepared) {
  if (!prepared) return 0;
  return sizeof(PreparedStatement) + prepared->text().size() + prepared->parameter_types.size();
}

// A portal can outlive its statement. The server too keeps a copy of the text for each.
std::size_t weight_of(const std::shared_ptr<Portal>& portal) {
  if (!portal) return 0;
  return sizeof(Portal) + weight_of(portal->source) + portal->arguments.size() +
         portal->result_formats.size();
}

// Returns the weight of what it erased.
template <typename Map>
std::size_t erase_entries(Map& map, auto doomed) {
  std::size_t weight = 0;
  absl::erase_if(map, [&](const auto& entry) {
    if (!doomed(entry)) return false;
    weight += weight_of(entry.second);
    return true;
  });
  return weight;
}

template <typename Map>
Map::mapped_type swap_entry(Map& map, std::string_view name, typename Map::mapped_type next) {
  const auto entry = map.try_emplace(key_of(name)).first;
  entry->second.swap(next);
  if (!entry->second) map.erase(entry);
  return next;
}

Execution execution_of(std::shared_ptr<PreparedStatement> source,
                       const StatementRegistry::PolicyPtr& policy) {
  return {.statement_info = source->get_statement_info(policy),
          .text = source->text(),
          .dialect = source->dialect(),
          .source = std::move(source)};
}

bool runs_another(const sql::Statement& statement_info) {
  return statement_info.kind == sql::Kind::kFetch || !statement_info.executes.empty();
}

constexpr int kMaxIndirection = 2;

}  // namespace

Violation too_indirect() {
  return {Code::kStatementDenied,
          "pgtether: this statement cannot be checked when another one runs it; send it directly"};
}

sql::Statement read_statement(sql::StatementReader& reader) {
  auto statement = reader.next();
  return statement ? std::move(*statement)
                   : sql::Statement{.may_write = sql::MayWrite::kNo, .pure_read = true};
}

PreparedStatement::PreparedStatement(std::string_view text, sql::Dialect dialect,
                                     std::shared_ptr<const Policy> policy)
    : text_(text), dialect_(dialect), policy_(std::move(policy)) {
  judge();
}

const sql::Statement& PreparedStatement::get_statement_info(
    const std::shared_ptr<const Policy>& policy) {
  if (policy != policy_) {
    policy_ = policy;
    judge();
  }
  return statement_info_;
}

void PreparedStatement::judge() {
  sql::StatementReader reader(text_, dialect_, *policy_);
  statement_info_ = read_statement(reader);
  is_single_ = reader.at_end();
}

std::shared_ptr<PreparedStatement> StatementRegistry::statement(std::string_view name) const {
  const auto entry = statements_.find(key_of(name));
  return entry == statements_.end() ? nullptr : entry->second;
}

std::shared_ptr<PreparedStatement> StatementRegistry::prepare(std::string_view sql,
                                                              std::string_view parameter_types,
                                                              sql::Dialect dialect,
                                                              const PolicyPtr& policy) const {
  std::shared_ptr<PreparedStatement> prepared = statement("");
  if (!prepared || prepared->text() != sql || prepared->dialect() != dialect ||
      prepared->parameter_types != parameter_types) {
    prepared = std::make_shared<PreparedStatement>(sql, dialect, policy);
    prepared->parameter_types = parameter_types;
  }
  return prepared;
}

std::shared_ptr<PreparedStatement> StatementRegistry::swap_statement(
    std::string_view name, std::shared_ptr<PreparedStatement> next) {
  held_bytes_ += weight_of(next);
  auto previous = swap_entry(statements_, name, std::move(next));
  held_bytes_ -= weight_of(previous);
  return previous;
}

std::shared_ptr<Portal> StatementRegistry::swap_portal(std::string_view name,
                                                       std::shared_ptr<Portal> next) {
  held_bytes_ += weight_of(next);
  auto previous = swap_entry(portals_, name, std::move(next));
  held_bytes_ -= weight_of(previous);
  return previous;
}

void StatementRegistry::set_statement(std::string_view name,
                                      std::shared_ptr<PreparedStatement> prepared,
                                      std::uint64_t request) {
  undo_log_.push_back({request, key_of(name), false, swap_statement(name, std::move(prepared))});
}

void StatementRegistry::set_portal(std::string_view name, std::shared_ptr<Portal> portal,
                                   std::uint64_t request) {
  undo_log_.push_back({request, key_of(name), true, nullptr, swap_portal(name, std::move(portal))});
}

void StatementRegistry::undo_from(std::uint64_t request) {
  for (; !undo_log_.empty() && undo_log_.back().request >= request; undo_log_.pop_back()) {
    Undo& undo = undo_log_.back();
    if (undo.is_portal) {
      swap_portal(undo.name, std::move(undo.portal));
    } else {
      swap_statement(undo.name, std::move(undo.statement));
    }
  }
}

void StatementRegistry::forget_unnamed() {
  if (!statements_.empty()) swap_statement("", nullptr);
  if (!portals_.empty()) swap_portal("", nullptr);
}

void StatementRegistry::forget_named_statements() {
  held_bytes_ -= erase_entries(statements_, [](const auto& entry) { return !entry.first.empty(); });
}

void StatementRegistry::end_transaction() {
  held_bytes_ -=
      erase_entries(portals_, [](const auto& entry) { return !entry.second->with_hold; });
}

void StatementRegistry::follow(const Execution& execution, const PolicyPtr& policy) {
  const sql::Statement& statement_info = execution.statement_info;
  const auto keep = [&](sql::Span span) {
    return std::make_shared<PreparedStatement>(span.in(execution.text), execution.dialect, policy);
  };
  const auto close_all = [&] {
    held_bytes_ -= erase_entries(portals_, [](const auto&) { return true; });
  };
  switch (statement_info.kind) {
    case sql::Kind::kPrepare:
      swap_statement(statement_info.name, keep(statement_info.body));
      break;
    case sql::Kind::kDeallocate:
      if (statement_info.name.empty()) forget_named_statements();
      if (!statement_info.name.empty()) swap_statement(statement_info.name, nullptr);
      break;
    case sql::Kind::kDeclare:
      swap_portal(statement_info.name,
                  std::make_shared<Portal>(Portal{.source = keep(statement_info.span),
                                                  .with_hold = statement_info.with_hold,
                                                  .binary = statement_info.binary}));
      break;
    case sql::Kind::kClose:
      if (statement_info.name.empty()) close_all();
      if (!statement_info.name.empty()) swap_portal(statement_info.name, nullptr);
      break;
    case sql::Kind::kDiscardAll:
      forget_named_statements();
      close_all();
      break;
    default:
      break;
  }
}

Execution StatementRegistry::resolve(Execution execution, const PolicyPtr& policy, int depth) {
  sql::Statement& statement_info = execution.statement_info;
  if (!runs_another(statement_info)) return execution;
  const bool fetches = statement_info.kind == sql::Kind::kFetch;
  if (depth >= kMaxIndirection) {
    statement_info.refusal = too_indirect();
    return execution;
  }

  std::optional<Execution> inner;
  if (fetches) {
    inner = resolve_portal(statement_info.name, policy, depth + 1);
    execution.portal = inner->portal;
  } else if (auto prepared = statement(statement_info.executes)) {
    inner = resolve(execution_of(std::move(prepared), policy), policy, depth + 1);
  }
  statement_info =
      sql::resolve(std::move(statement_info), inner ? &inner->statement_info : nullptr, *policy);
  if (!inner || statement_info.execution == sql::Execution::kExplains) return execution;

  const sql::Statement& target = inner->statement_info;
  if (fetches && target.changes != sql::Changes::kNone)
    statement_info.changes = sql::Changes::kHidden;
  const bool is_plain =
      target.kind == sql::Kind::kOther || (fetches && target.kind == sql::Kind::kFetch);
  if (!is_plain || target.commits_itself || target.copies_in)
    statement_info.refusal = too_indirect();
  return execution;
}

Execution StatementRegistry::resolve_statement(std::string_view name, const PolicyPtr& policy) {
  auto prepared = statement(name);
  Execution execution = prepared ? execution_of(std::move(prepared), policy) : Execution();
  if (runs_another(execution.statement_info)) execution = resolve(std::move(execution), policy);
  return execution;
}

Execution StatementRegistry::resolve_portal(std::string_view name, const PolicyPtr& policy,
                                            int depth) {
  std::shared_ptr<Portal>& entry = portals_[key_of(name)];
  if (!entry) {
    entry = std::make_shared<Portal>();
    held_bytes_ += weight_of(entry);
  }
  const std::shared_ptr<Portal> portal = entry;

  if (portal->source && portal->bound) {
    Execution execution = execution_of(portal->source, policy);
    execution.portal = portal;
    return resolve(std::move(execution), policy, depth);
  }
  const sql::Statement* declare =
      portal->source ? &portal->source->get_statement_info(policy) : nullptr;
  // Binding a statement that the proxy never saw is like running it by EXECUTE.
  const sql::Statement outer = portal->bound
                                   ? sql::Statement{.executes = "?"}
                                   : sql::Statement{.kind = sql::Kind::kFetch, .pure_read = true};
  return {.statement_info = sql::resolve(outer, declare, *policy), .portal = portal};
}

bool StatementRegistry::has_named_portal() const {
  return std::ranges::any_of(
      portals_, [](const auto& entry) { return !entry.first.empty() && !entry.second->with_hold; });
}

std::optional<Violation> StatementRegistry::check_room() const {
  constexpr Bytes kMaxHeld = megabytes(256);
  if (held_bytes_ < kMaxHeld.value) return std::nullopt;
  return Violation{Code::kMessageTooLarge,
                   fmt::format("pgtether: this session's prepared statements and cursors take more "
                               "than {}; DEALLOCATE or CLOSE those that it no longer needs",
                               to_string(kMaxHeld)),
                   kMaxHeld.value, held_bytes_};
}

}  // namespace pgtether
