#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "proxy/observe/audit_file.h"
#include "proxy/observe/record.h"

namespace pgtether::observe {

struct AuditHealth {
  std::uint64_t written = 0;
  std::uint64_t lost = 0;
  // Why records are not reaching the file. Empty while they are.
  std::string fault;
};

// How the records that are not yet in the file stand.
enum class Backlog : std::uint8_t {
  kLight,
  // They take much memory, but none has waited long.
  kHeavy,
  kOverdue,
};

// Takes records from any thread, and formats and writes them on its own. It never holds up a caller
// and keeps all that add() is given, so it is for callers to start no work while it is behind.
class AuditLog {
 public:
  static absl::StatusOr<std::unique_ptr<AuditLog>> open(const std::string& path,
                                                        bool with_literals);

  AuditLog(std::string path, AuditFile file, bool with_literals);
  AuditLog(const AuditLog&) = delete;
  AuditLog& operator=(const AuditLog&) = delete;
  // Writes out all that it has been given.
  ~AuditLog();

  void add(Record record);
  // While it is full, the record is only counted: in the metrics, and in a record of its own.
  void add_if_room(Record record);
  // Opens the path anew, for rotation. If that fails, the old file stays.
  absl::Status reopen();

  [[nodiscard]] bool with_literals() const { return with_literals_; }
  [[nodiscard]] AuditHealth health() const;
  // These two take no lock.
  [[nodiscard]] Backlog backlog(Instant now) const;
  [[nodiscard]] bool full() const;

 private:
  void run();
  bool wait_for_work();
  void take_queue();
  void adopt_next_file();
  bool write_out();
  void set_fault(const std::string& fault);

  const std::string path_;
  const bool with_literals_;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::vector<Record> queue_;
  std::size_t queued_bytes_ = 0;
  Instant queue_due_ = Instant::max();
  // Of the queue and the writer's lines together.
  std::atomic<std::size_t> waiting_bytes_ = 0;
  std::atomic<Instant> due_ = Instant::max();
  std::uint64_t newly_lost_ = 0;
  std::optional<AuditFile> next_file_;
  AuditHealth health_;
  bool stopping_ = false;

  // The writer's own.
  AuditFile file_;
  std::vector<Record> batch_;
  std::string lines_;
  // How much of the first of those lines is in the file.
  std::size_t begun_ = 0;

  std::thread writer_;
};

}  // namespace pgtether::observe
