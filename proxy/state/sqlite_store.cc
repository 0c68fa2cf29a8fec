#include "proxy/state/sqlite_store.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <optional>
#include <utility>

namespace pgtether {
namespace {

constexpr std::int64_t kApplicationId = 0x70677468;  // "pgth"
constexpr std::int64_t kFormatVersion = 1;
constexpr Duration kLockPatience = std::chrono::seconds(2);

// The window's end leads the key so that old windows are deleted as one range.
constexpr std::string_view kCreateTable = R"(
CREATE TABLE quota_usage (
  window_end_ms INTEGER NOT NULL,
  per_ms        INTEGER NOT NULL,
  owner         TEXT NOT NULL,
  statements    INTEGER NOT NULL,
  rows          INTEGER NOT NULL,
  bytes         INTEGER NOT NULL,
  time_us       INTEGER NOT NULL,
  PRIMARY KEY (window_end_ms, per_ms, owner)
) WITHOUT ROWID)";

constexpr std::string_view kAdd = R"(
INSERT INTO quota_usage VALUES (?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (window_end_ms, per_ms, owner) DO UPDATE SET
  statements = statements + excluded.statements,
  rows       = rows + excluded.rows,
  bytes      = bytes + excluded.bytes,
  time_us    = time_us + excluded.time_us)";

constexpr std::string_view kTotal = R"(
SELECT statements, rows, bytes, time_us FROM quota_usage
WHERE window_end_ms = ? AND per_ms = ? AND owner = ?)";

constexpr std::string_view kDeleteOld = "DELETE FROM quota_usage WHERE window_end_ms < ?";

std::int64_t to_column(WallTime time) { return time.time_since_epoch().count(); }
std::int64_t to_column(std::uint64_t amount) { return static_cast<std::int64_t>(amount); }
std::uint64_t to_amount(std::int64_t column) { return static_cast<std::uint64_t>(column); }

// Leaves alone whatever exists. SQLite gives its side files the permissions of the main one.
absl::Status create_privately(const std::filesystem::path& file) {
  std::filesystem::path folder;
  for (const std::filesystem::path& part : file.parent_path()) {
    folder /= part;
    if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      return absl::ErrnoToStatus(errno, "cannot create its folder");
    }
  }
  // Not open() and close(), which would drop every lock that this process holds on the file.
  if (mknod(file.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 && errno != EEXIST) {
    return absl::ErrnoToStatus(errno, "cannot create the file");
  }
  return absl::OkStatus();
}

// Writes the schema into an empty file, and changes no other.
absl::Status check_format(Sqlite& file) {
  file.run("BEGIN IMMEDIATE");
  const std::int64_t application = file.integer("PRAGMA application_id");
  const std::int64_t version = file.integer("PRAGMA user_version");
  const std::int64_t objects = file.integer("SELECT count(*) FROM sqlite_master");
  if (!file.status().ok() && !absl::IsFailedPrecondition(file.status())) return file.status();

  if (file.status().ok() && application == 0 && version == 0 && objects == 0) {
    file.run(kCreateTable);
    file.run(fmt::format("PRAGMA application_id = {}", kApplicationId));
    file.run(fmt::format("PRAGMA user_version = {}", kFormatVersion));
  } else if (application != kApplicationId) {
    return absl::FailedPreconditionError(
        "the file is not a pgtether state file; set `state` to another path");
  } else if (version != kFormatVersion) {
    return absl::FailedPreconditionError(
        fmt::format("the file has format version {}, and this pgtether knows only version {}; "
                    "upgrade pgtether, or set `state` to another path",
                    version, kFormatVersion));
  }
  file.run("COMMIT");
  return file.status();
}

class SqliteStore final : public Store {
 public:
  explicit SqliteStore(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] std::string name() const override { return path_; }

  // A transaction that fails adds nothing, so batch numbers are of no use here.
  absl::Status exchange(Exchange& exchange) override {
    absl::Status status = file_ ? absl::OkStatus() : open();
    if (status.ok()) status = transact(exchange);
    if (!status.ok()) file_.reset();
    return status;
  }

 private:
  absl::Status open() {
    if (absl::Status status = open_state_file(path_, file_); !status.ok()) return status;
    // A commit then survives the process, though not a loss of power, without waiting for the disk.
    file_->run("PRAGMA synchronous = NORMAL");
    return file_->status();
  }

  absl::Status transact(Exchange& exchange) {
    const bool writes = std::ranges::any_of(exchange.counters, [](const CounterUpdate& update) {
      return !update.batch.amounts.empty();
    });
    file_->run(writes ? "BEGIN IMMEDIATE" : "BEGIN");
    if (writes) file_->run(kDeleteOld, {to_column(exchange.now - kWindowGrace)});
    for (CounterUpdate& update : exchange.counters) apply(update);
    file_->run("COMMIT");
    return file_->status();
  }

  void apply(CounterUpdate& update) {
    const std::int64_t end = to_column(update.window_end);
    const std::int64_t per = update.per.count();
    if (const Amounts& added = update.batch.amounts; !added.empty()) {
      file_->run(kAdd, {end, per, update.owner, to_column(added.statements), to_column(added.rows),
                        to_column(added.bytes), to_column(added.time_us)});
    }
    const std::vector<std::int64_t> row = file_->run(kTotal, {end, per, update.owner});
    update.total = row.empty() ? Amounts{}
                               : Amounts{to_amount(row[0]), to_amount(row[1]), to_amount(row[2]),
                                         to_amount(row[3])};
  }

  const std::string path_;
  std::optional<Sqlite> file_;
};

}  // namespace

absl::Status open_state_file(const std::string& path, std::optional<Sqlite>& file) {
  if (path.empty()) return absl::InvalidArgumentError("`state` is empty; set it to a path");
  // SQLite gives a meaning to some bare names, such as ":memory:".
  const std::filesystem::path plain_path = std::filesystem::path(".") / path;
  if (absl::Status created = create_privately(plain_path); !created.ok()) return created;
  file.emplace(plain_path, kLockPatience);
  if (absl::Status format = check_format(*file); !format.ok()) return format;
  file->use_write_ahead_log();
  return file->status();
}

std::unique_ptr<Store> make_sqlite_store(std::string path) {
  return std::make_unique<SqliteStore>(std::move(path));
}

}  // namespace pgtether
