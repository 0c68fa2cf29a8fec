#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/session/server_parameters.h"
#include "rules/sql/script_reader.h"

namespace pgtether::session {

// The settings under which a script was split into statements. The server would have read the whole
// script under them, whereas it reads a statement that is sent alone under the settings of that
// time.
class ScriptDialect {
 public:
  // `parameters` must outlive this.
  ScriptDialect(const ServerParameters& parameters, sql::Dialect dialect)
      : parameters_(parameters), dialect_(dialect), encoding_(parameters.get("client_encoding")) {}

  [[nodiscard]] sql::ScriptReader make_reader(std::string_view script) const {
    return {script, dialect_, parameters_.is_sql_ascii()};
  }

  [[nodiscard]] sql::Dialect get_dialect() const { return dialect_; }

  // Refuses a statement that the server would by now read differently.
  [[nodiscard]] std::optional<Violation> check_statement(std::string_view text) const;

 private:
  const ServerParameters& parameters_;
  sql::Dialect dialect_;
  std::string encoding_;
};

}  // namespace pgtether::session
