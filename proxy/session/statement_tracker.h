#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/session/report.h"
#include "rules/statement_registry.h"

namespace pgtether::session {

class SessionState;

// Follows each of the client's statements from its first message to its outcome, and then reports
// it to the observer. It copies no SQL. With Detail::kNothing it never has an entry, and so does
// nothing.
//
// Only a pipeline has several entries. The first is the one that the server's replies are about.
class StatementTracker {
 public:
  StatementTracker(SessionState& state, Detail detail);

  void count_from(const Tally& delivered) { delivered_ = &delivered; }

  // `sql` must last until the next call of close_all().
  void open(std::string_view sql, sql::Dialect dialect);
  // A Parse, its Bind and its Execute share an entry.
  void open(const std::shared_ptr<PreparedStatement>& source, std::string_view arguments = {});
  // Until this call, the last entry is reported only if something goes wrong with it.
  void note_run(const Execution& execution);

  [[nodiscard]] bool has_several() const { return entries_ && entries_->size() > 1; }
  // Closes the entries that came before this request, or before the last entry.
  void turn_to(std::uint64_t request = UINT64_MAX);

  void note_dropped(Tally tally);
  // With `is_pending`, the effect has joined the transaction's, so its outcome is to be reported.
  void note_effect(const WriteEffect& effect, bool is_pending);
  void note_transaction_outcome(TransactionReport report);
  void note_completion();
  // Returns the number for its trace id.
  std::uint32_t note_violation(const Violation& violation);

  // The client is being sent this error.
  void fail(std::string_view sqlstate, std::string_view message);
  void close_all();

  [[nodiscard]] std::optional<Progress> progress() const;
  // Of the latest statement.
  [[nodiscard]] std::uint32_t get_statement_number() const { return last_number_; }

 private:
  struct Entry {
    Progress progress;
    std::shared_ptr<PreparedStatement> source;
    std::string arguments;
    std::uint64_t first_request = 0;
    bool runs = false;
    std::optional<Instant> ended;
    StatementReport report;
    // Reported after the statement.
    std::vector<TransactionReport> transaction_reports;
  };

  [[nodiscard]] bool empty() const { return !entries_ || entries_->empty(); }
  [[nodiscard]] Tally unreported() const;
  void close_first();

  SessionState& state_;
  Detail detail_;
  std::unique_ptr<std::deque<Entry>> entries_;
  const Tally* delivered_ = nullptr;
  Tally reported_;
  std::uint32_t last_number_ = 0;
  // A statement of the open transaction has been reported with `in_transaction`.
  bool has_pending_statements_ = false;
};

}  // namespace pgtether::session
