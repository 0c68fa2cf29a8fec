#include "tests/session/simulation/transaction.h"

#include <algorithm>

namespace pgtether::simulation {

using protocol::backend::TransactionStatus;

TransactionStatus Transaction::status() const {
  if (block_ == Block::kFailed) return TransactionStatus::kFailed;
  return in_block() ? TransactionStatus::kInBlock : TransactionStatus::kIdle;
}

void Transaction::check_allows(const Command& command) const {
  if (block_ == Block::kFailed && !command.runs_after_failure()) throw Failure{"25P02"};
}

void Transaction::begin_implicit() {
  if (block_ == Block::kNone) block_ = Block::kImplicit;
}

Duration Transaction::time_to_commit() const {
  const auto slow = std::ranges::find(writes_, Quirk::kSlowAtCommit, &Command::quirk);
  return slow == writes_.end() ? Duration() : (*slow)->delay;
}

bool Transaction::has_deferred_triggers() const {
  return std::ranges::any_of(writes_,
                             [](const Command* write) { return write->deferred_rows.has_value(); });
}

std::uint64_t Transaction::get_deferred_rows() const {
  std::uint64_t rows = 0;
  for (const Command* write : writes_) rows += write->deferred_rows.value_or(0);
  return rows;
}

std::uint64_t Transaction::get_updated_rows() const {
  std::uint64_t rows = committed_updated_rows_;
  for (const Command* write : writes_) rows += write->get_updated_rows();
  return rows;
}

void Transaction::commit() {
  if (std::ranges::count(writes_, Quirk::kFailsAtCommit, &Command::quirk) > 0) {
    throw Failure{"23505"};
  }
  committed_updated_rows_ = get_updated_rows();
  for (const Command* write : writes_) committed_.push_back(write->mark);
  roll_back();
}

void Transaction::roll_back() {
  block_ = Block::kNone;
  has_begun_ = false;
  ++number_;
  savepoints_.clear();
  writes_.clear();
  portals_.clear();
}

void Transaction::on_error() {
  if (in_block()) {
    block_ = Block::kFailed;
  } else {
    roll_back();
  }
}

void Transaction::save(const std::string& name) {
  if (!in_block()) throw Failure{"25P01"};
  savepoints_.push_back({name, writes_.size()});
}

std::size_t Transaction::find_savepoint(const std::string& name) const {
  if (!in_block()) throw Failure{"25P01"};
  for (std::size_t count = savepoints_.size(); count > 0; --count) {
    if (savepoints_[count - 1].name == name) return count - 1;
  }
  throw Failure{"3B001"};
}

void Transaction::release(const std::string& name) {
  savepoints_.resize(find_savepoint(name));
  for (auto& entry : portals_) {
    entry.second->depth = std::min(entry.second->depth, savepoints_.size());
  }
}

void Transaction::roll_back_to(const std::string& name) {
  savepoints_.resize(find_savepoint(name) + 1);
  writes_.resize(savepoints_.back().writes);
  std::erase_if(portals_, [&](const auto& it) { return it.second->depth >= savepoints_.size(); });
  block_ = Block::kExplicit;
}

std::shared_ptr<Portal> Transaction::open(const std::string& name, const Command& command) {
  if (!name.empty() && portals_.contains(name)) throw Failure{"42P03"};
  return portals_[name] = std::make_shared<Portal>(Portal{&command, savepoints_.size()});
}

std::shared_ptr<Portal> Transaction::portal(const std::string& name) const {
  if (!portals_.contains(name)) throw Failure{"34000"};
  return portals_.at(name);
}

void Transaction::spoil_portals() {
  for (auto& entry : portals_) entry.second->failed = true;
}

}  // namespace pgtether::simulation
