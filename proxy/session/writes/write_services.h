#pragma once

#include <memory>
#include <string>

#include "rules/writes/database_scope.h"
#include "rules/writes/history.h"

namespace pgtether::session {

// What the write budgets need from outside the session. A read-only session calls none of it.
class WriteServices {
 public:
  virtual ~WriteServices() = default;

  // Shared by all sessions of the principal.
  virtual std::shared_ptr<WriteHistory> get_write_history() = 0;
  virtual DatabaseScope get_database_scope() = 0;

  // Runs read-only `sql` in another database of the server, and later calls
  // Session::on_remote_result(). It abandons an earlier query. False if it has no way to log in.
  virtual bool start_remote_query(std::string database, std::string sql) = 0;
};

}  // namespace pgtether::session
