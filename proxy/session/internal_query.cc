#include "proxy/session/internal_query.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "proxy/session/gate.h"

namespace pgtether::session {

Async<std::optional<InternalRows>> run_internal_query(SessionState& state,
                                                      InternalStatement statement,
                                                      Request request) {
  InternalResult result;
  request.result = &result;
  state.upstream.send_internal(statement, std::move(request));
  const StepResult step = co_await wait_until_idle(state);
  if (step == StepResult::kFailed) co_return std::nullopt;
  co_return std::move(result.rows);
}

std::string_view get_single_value(const InternalRows& rows) {
  return rows.empty() || rows.back().empty() ? std::string_view() : rows.back().front();
}

std::string qualify_sql(std::string_view sql) {
  std::vector<std::pair<std::string, std::string>> replacements = {{"@", "pg_catalog."}};
  for (const char* symbol : {"=", "<>", ">", ">=", "+", "~*"}) {
    replacements.emplace_back(fmt::format(" {} ", symbol),
                              fmt::format(" OPERATOR(pg_catalog.{}) ", symbol));
  }
  return absl::StrReplaceAll(std::string(sql), replacements);
}

std::string make_table_name_sql(std::string_view relation) {
  // A cast to regnamespace would not see a schema that was dropped after the query's snapshot.
  return fmt::format(
      "(SELECT @format('%I.%I', nspname, {0}.relname) FROM @pg_namespace namespace WHERE "
      "namespace.oid = {0}.relnamespace)",
      relation);
}

std::string make_utf8_value_sql(std::string_view sql) {
  // A SQL_ASCII database may hold any bytes, which a conversion would reject.
  return fmt::format(
      "@encode(@convert_to({}, CASE WHEN @getdatabaseencoding() = 'SQL_ASCII' "
      "THEN @getdatabaseencoding() ELSE 'UTF8' END), 'hex')",
      sql);
}

std::string decode_utf8_value(const std::string& value) {
  // Quoting as JSON replaces the bytes of a SQL_ASCII name that are not UTF-8.
  using nlohmann::json;
  std::string text = absl::HexStringToBytes(value);
  if (std::ranges::all_of(text, absl::ascii_isascii)) return text;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace pgtether::session
