#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "protocol/backend.h"
#include "proxy/session/request.h"
#include "rules/meter.h"
#include "tests/session/simulation/command.h"

namespace pgtether::simulation {

struct Portal {
  const Command* command = nullptr;
  // How many savepoints there were when it was made.
  std::size_t depth = 0;
  bool past_quirk = false;
  bool started = false;
  bool failed = false;
  std::uint64_t position = 0;
  Tally sent;
  std::uint64_t catalog_version = 0;
  // Those of an InternalQuery, once it has started.
  session::InternalRows internal_rows;
};

// The server's transaction, with the writes and portals that share its fate. Throws Failure.
class Transaction {
 public:
  enum class Block : std::uint8_t { kNone, kImplicit, kExplicit, kFailed };

  [[nodiscard]] Block block() const { return block_; }
  [[nodiscard]] bool in_block() const { return block_ >= Block::kExplicit; }
  [[nodiscard]] protocol::backend::TransactionStatus status() const;
  // Tells one transaction from the next.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  void check_allows(const Command& command) const;

  // Whether a statement has run since the last commit or rollback.
  [[nodiscard]] bool has_begun() const { return has_begun_; }
  void note_statement() { has_begun_ = true; }
  void begin_implicit();
  void begin() { block_ = Block::kExplicit; }
  // From here an error ends the transaction, where before it would have left it failed.
  void leave_block() { block_ = Block::kNone; }
  [[nodiscard]] Duration time_to_commit() const;
  void commit();
  void roll_back();
  void on_error();

  void save(const std::string& name);
  void release(const std::string& name);
  void roll_back_to(const std::string& name);

  void write(const Command& command) { writes_.push_back(&command); }
  [[nodiscard]] bool has_writes() const { return !writes_.empty(); }
  [[nodiscard]] bool has_deferred_triggers() const;
  // The rows that those will update.
  [[nodiscard]] std::uint64_t get_deferred_rows() const;
  // By this transaction and all that have committed, without deferred triggers.
  [[nodiscard]] std::uint64_t get_updated_rows() const;
  [[nodiscard]] const std::vector<std::uint64_t>& committed() const { return committed_; }

  std::shared_ptr<Portal> open(const std::string& name, const Command& command);
  [[nodiscard]] bool has_portal(const std::string& name) const { return portals_.contains(name); }
  [[nodiscard]] std::shared_ptr<Portal> portal(const std::string& name) const;
  void close(const std::string& name) { portals_.erase(name); }
  void spoil_portals();

 private:
  struct Savepoint {
    std::string name;
    std::size_t writes;
  };

  [[nodiscard]] std::size_t find_savepoint(const std::string& name) const;

  Block block_ = Block::kNone;
  bool has_begun_ = false;
  std::uint64_t number_ = 0;
  std::vector<Savepoint> savepoints_;
  std::vector<const Command*> writes_;
  std::vector<std::uint64_t> committed_;
  std::uint64_t committed_updated_rows_ = 0;
  std::map<std::string, std::shared_ptr<Portal>> portals_;
};

}  // namespace pgtether::simulation
