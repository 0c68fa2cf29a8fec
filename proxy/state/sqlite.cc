#include "proxy/state/sqlite.h"

#include <sqlite3.h>

#include <chrono>
#include <thread>

namespace pgtether {
namespace {

int bind(sqlite3_stmt* statement, int index, const Sqlite::Value& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  return sqlite3_bind_int64(statement, index, std::get<std::int64_t>(value));
}

}  // namespace

void Sqlite::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }
void Sqlite::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Sqlite::Sqlite(const std::string& path, Duration patience) : patience_(patience) {
  sqlite3* connection = nullptr;
  const int result = sqlite3_open_v2(path.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  if (check(result)) sqlite3_busy_timeout(connection, static_cast<int>(patience.count()));
}

std::vector<std::int64_t> Sqlite::run(std::string_view sql, std::initializer_list<Value> values) {
  sqlite3_stmt* statement = bound(sql, values);
  if (statement == nullptr) return {};

  std::vector<std::int64_t> row;
  if (sqlite3_step(statement) == SQLITE_ROW) {
    row.resize(static_cast<std::size_t>(sqlite3_column_count(statement)));
    int column = 0;
    for (std::int64_t& value : row) value = sqlite3_column_int64(statement, column++);
  }
  // The reset repeats the step's error, if it had one.
  if (!check(sqlite3_reset(statement))) return {};
  return row;
}

std::int64_t Sqlite::integer(std::string_view sql) {
  const std::vector<std::int64_t> row = run(sql);
  return row.empty() ? 0 : row.front();
}

std::string Sqlite::text(std::string_view sql, std::initializer_list<Value> values) {
  sqlite3_stmt* statement = bound(sql, values);
  if (statement == nullptr) return {};

  std::string text;
  if (sqlite3_step(statement) == SQLITE_ROW) {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, 0));
    text.assign(bytes, bytes + sqlite3_column_bytes(statement, 0));
  }
  return check(sqlite3_reset(statement)) ? text : std::string();
}

void Sqlite::use_write_ahead_log() {
  if (!status_.ok()) return;
  // When two processes switch at once, SQLite fails one of them without its busy timeout.
  const Instant deadline = std::chrono::steady_clock::now() + patience_;
  while (true) {
    const int result =
        sqlite3_exec(connection_.get(), "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr);
    if (result != SQLITE_BUSY || std::chrono::steady_clock::now() >= deadline) {
      check(result);
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

sqlite3_stmt* Sqlite::bound(std::string_view sql, std::initializer_list<Value> values) {
  sqlite3_stmt* statement = prepared(sql);
  if (statement == nullptr) return nullptr;
  int index = 0;
  for (const Value& value : values) {
    if (!check(bind(statement, ++index, value))) return nullptr;
  }
  return statement;
}

sqlite3_stmt* Sqlite::prepared(std::string_view sql) {
  if (!status_.ok()) return nullptr;
  if (const auto known = statements_.find(sql); known != statements_.end()) {
    return known->second.get();
  }
  sqlite3_stmt* statement = nullptr;
  if (!check(sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()),
                                &statement, nullptr))) {
    return nullptr;
  }
  statements_[std::string(sql)].reset(statement);
  return statement;
}

bool Sqlite::check(int result) {
  if (result == SQLITE_OK) return true;
  const std::string message = std::string("SQLite: ") + sqlite3_errmsg(connection_.get());
  status_.Update(result == SQLITE_NOTADB ? absl::FailedPreconditionError(message)
                                         : absl::UnavailableError(message));
  return false;
}

}  // namespace pgtether
