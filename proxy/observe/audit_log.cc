#include "proxy/observe/audit_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <utility>

namespace pgtether::observe {
namespace {

constexpr std::size_t kHeavyBacklog = megabytes(16).value;
constexpr std::size_t kFullBacklog = megabytes(64).value;
// A record that has waited this long is overdue. That also bounds what a crash can lose.
constexpr std::chrono::seconds kLongestWait{5};
constexpr std::size_t kLargestIdleBuffer = megabytes(4).value;
// Records gather for this long, so that a busy proxy makes few calls to wake and to write.
constexpr std::chrono::milliseconds kGathering{20};
// At a stop, how long a file may take nothing before the rest is given up.
constexpr std::chrono::seconds kLastChance{3};

}  // namespace

absl::StatusOr<std::unique_ptr<AuditLog>> AuditLog::open(const std::string& path,
                                                         bool with_literals) {
  auto file = AuditFile::open(path);
  if (!file.ok()) return file.status();
  return std::make_unique<AuditLog>(path, *std::move(file), with_literals);
}

AuditLog::AuditLog(std::string path, AuditFile file, bool with_literals)
    : path_(std::move(path)),
      with_literals_(with_literals),
      file_(std::move(file)),
      writer_([this] { run(); }) {}

AuditLog::~AuditLog() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  work_.notify_one();
  writer_.join();
}

void AuditLog::add(Record record) {
  const std::size_t weight = record.weight();
  std::unique_lock lock(mutex_);
  const bool is_first = queue_.empty();
  if (is_first) {
    queue_due_ = std::chrono::steady_clock::now() + kLongestWait;
    due_ = std::min(due_.load(), queue_due_);
  }
  queued_bytes_ += weight;
  waiting_bytes_ += weight;
  queue_.push_back(std::move(record));
  lock.unlock();
  if (is_first) work_.notify_one();
}

void AuditLog::add_if_room(Record record) {
  if (!full()) {
    add(std::move(record));
    return;
  }
  std::unique_lock lock(mutex_);
  ++health_.lost;
  if (++newly_lost_ > 1) return;
  lock.unlock();
  spdlog::error("refused attempts are only counted, because {} does not keep up", path_);
}

Backlog AuditLog::backlog(Instant now) const {
  if (now >= due_.load() || full()) return Backlog::kOverdue;
  return waiting_bytes_ >= kHeavyBacklog ? Backlog::kHeavy : Backlog::kLight;
}

bool AuditLog::full() const { return waiting_bytes_ >= kFullBacklog; }

absl::Status AuditLog::reopen() {
  auto file = AuditFile::open(path_);
  if (!file.ok()) return file.status();
  const std::scoped_lock lock(mutex_);
  next_file_ = *std::move(file);
  work_.notify_one();
  return absl::OkStatus();
}

AuditHealth AuditLog::health() const {
  const std::scoped_lock lock(mutex_);
  AuditHealth health = health_;
  if (health.fault.empty() && backlog(std::chrono::steady_clock::now()) == Backlog::kOverdue) {
    health.fault = "it does not keep up";
  }
  return health;
}

void AuditLog::run() {
  // Signals are the main thread's, and a closed pipe or a limit on size must only fail a write.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);

  while (wait_for_work()) {
    if (lines_.empty()) take_queue();
    adopt_next_file();
    write_out();
  }
  adopt_next_file();
  for (auto progress = std::chrono::steady_clock::now();;) {
    if (lines_.empty()) take_queue();
    if (lines_.empty()) break;
    if (write_out()) progress = std::chrono::steady_clock::now();
    if (std::chrono::steady_clock::now() - progress > kLastChance) {
      take_queue();
      spdlog::error("{} audit records were not written to {}", std::ranges::count(lines_, '\n'),
                    path_);
      break;
    }
    if (!lines_.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  file_.sync();
}

// False once it is time to stop.
bool AuditLog::wait_for_work() {
  std::unique_lock lock(mutex_);
  work_.wait(lock, [&] {
    return stopping_ || next_file_ || !queue_.empty() || !lines_.empty() || newly_lost_ > 0;
  });
  return !work_.wait_for(lock, kGathering, [&] { return stopping_; });
}

void AuditLog::take_queue() {
  std::uint64_t lost = 0;
  {
    const std::scoped_lock lock(mutex_);
    batch_.swap(queue_);
    queued_bytes_ = 0;
    queue_due_ = Instant::max();
    lost = std::exchange(newly_lost_, 0);
  }
  if (lost > 0) {
    spdlog::error("{} refused attempts have no audit record", lost);
    batch_.push_back({.event = "lost", .fields = Fields().number("records", lost)});
  }
  for (const Record& record : batch_) append_line(lines_, record, with_literals_);
  batch_.clear();
  if (batch_.capacity() * sizeof(Record) > kLargestIdleBuffer) batch_.shrink_to_fit();
}

void AuditLog::adopt_next_file() {
  std::unique_lock lock(mutex_);
  std::optional<AuditFile> next = std::exchange(next_file_, std::nullopt);
  lock.unlock();
  // The same file may hold the start of a line, which has to be finished and not begun again.
  if (!next || next->same_as(file_)) return;
  file_ = *std::move(next);
  begun_ = 0;
}

// Returns whether the file took anything.
bool AuditLog::write_out() {
  std::size_t end = begun_;
  absl::StatusOr<std::size_t> taken = 0;
  while (end < lines_.size()) {
    taken = file_.write(std::string_view(lines_).substr(end));
    if (taken.value_or(0) == 0) break;
    end += *taken;
  }
  const bool progressed = end > begun_;
  if (!taken.ok() || progressed) set_fault(std::string(taken.status().message()));

  const std::string_view written = std::string_view(lines_).substr(0, end);
  const auto count = static_cast<std::uint64_t>(std::ranges::count(written, '\n'));
  const std::size_t whole = written.rfind('\n') + 1;
  lines_.erase(0, whole);
  begun_ = end - whole;
  if (lines_.empty() && lines_.capacity() > kLargestIdleBuffer) lines_.shrink_to_fit();

  const std::scoped_lock lock(mutex_);
  health_.written += count;
  if (lines_.empty()) {
    waiting_bytes_ = queued_bytes_;
    due_ = queue_due_;
  }
  return progressed;
}

void AuditLog::set_fault(const std::string& fault) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(health_.fault, fault) == fault) return;
  }
  if (fault.empty()) {
    spdlog::warn("audit records reach {} again", path_);
  } else {
    spdlog::error("cannot write audit records to {}: {}; they wait in memory", path_, fault);
  }
}

}  // namespace pgtether::observe
