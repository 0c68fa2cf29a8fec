#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/session/outbox.h"
#include "rules/sql/dialect.h"

namespace pgtether::session {

// What the server has reported by ParameterStatus, and how much of that the client has been told.
//
// The proxy sees more ReadyForQuery messages than the client does. Like the server, it passes on
// only the net change, just before each one that the client gets.
class ServerParameters {
 public:
  // False when the server reports more parameters than any real one has.
  bool set(std::string_view name, std::string_view value);
  [[nodiscard]] std::string_view get(std::string_view name) const;

  void report_changes(Outbox& to_client);
  // For a connection that passes to another client.
  void mark_all_unreported();

  [[nodiscard]] sql::Dialect dialect() const { return dialect_; }
  [[nodiscard]] bool read_only_by_default() const { return read_only_by_default_; }
  // 0 if the server has not reported it.
  [[nodiscard]] int get_major_version() const;
  // Whether text that the server has converted to UTF-8 is valid for the client.
  [[nodiscard]] bool accepts_utf8() const {
    return get("client_encoding") == "UTF8" && !is_sql_ascii();
  }
  // Such a server converts nothing, and takes each byte for a character.
  [[nodiscard]] bool is_sql_ascii() const { return get("server_encoding") == "SQL_ASCII"; }
  // The length of `text` in the unit of an error's position.
  [[nodiscard]] std::ptrdiff_t positions_in(std::string_view text) const;

  // Asked for behind a pooler, which makes up the one in its BackendKeyData. Otherwise 0.
  std::uint32_t backend_pid = 0;

 private:
  struct Change {
    std::string name;
    std::optional<std::string> last_reported;
  };

  // Where the value of `name` begins in `pairs_`, or npos.
  [[nodiscard]] std::size_t find(std::string_view name) const;

  void share();

  // Names and values by turns, each ended by a zero byte. Sessions that have the same share them.
  std::shared_ptr<const std::string> pairs_ = std::make_shared<const std::string>();
  std::vector<Change> changes_;
  sql::Dialect dialect_;
  bool read_only_by_default_ = false;
};

}  // namespace pgtether::session
