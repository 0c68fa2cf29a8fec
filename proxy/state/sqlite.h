#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "rules/units.h"

struct sqlite3;
struct sqlite3_stmt;

namespace pgtether {

// A connection to a SQLite file. Its first error sticks and makes every later call do nothing, so a
// transaction is written straight through and checked once. Closing it rolls back.
class Sqlite {
 public:
  using Value = std::variant<std::int64_t, std::string_view>;

  // The file must exist. `patience` bounds each wait for another process's lock.
  Sqlite(const std::string& path, Duration patience);

  // Runs one statement, and gives its first row as integers. Empty without a row or after an error.
  std::vector<std::int64_t> run(std::string_view sql, std::initializer_list<Value> values = {});

  // The first value of the first row, or 0.
  std::int64_t integer(std::string_view sql);

  // The first value of the first row, or empty.
  std::string text(std::string_view sql, std::initializer_list<Value> values);

  // Lets one process write while others read.
  void use_write_ahead_log();

  [[nodiscard]] const absl::Status& status() const { return status_; }

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  // Null after an error.
  sqlite3_stmt* bound(std::string_view sql, std::initializer_list<Value> values);
  sqlite3_stmt* prepared(std::string_view sql);
  bool check(int result);

  Duration patience_;
  absl::Status status_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> statements_;
};

}  // namespace pgtether
