#include "proxy/mcp/sandboxes/survey.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <span>

#include "config/wording.h"
#include "proxy/mcp/catalog.h"

namespace pgtether::mcp::sandboxes {
namespace {

// The columns of pg_database differ from one version to the next, hence to_json.
constexpr std::string_view kSurveySql = R"(
SELECT pg_catalog.json_build_object(
  'version', pg_catalog.current_setting('server_version_num')::pg_catalog.int4 / 10000,
  'encoding', pg_catalog.pg_encoding_to_char(d.encoding),
  'database', pg_catalog.to_json(d),
  'extensions', (SELECT pg_catalog.json_agg(ARRAY[e.extname, n.nspname] ORDER BY e.oid)
                 FROM pg_catalog.pg_extension e
                 JOIN pg_catalog.pg_namespace n ON n.oid = e.extnamespace),
  'hides_rows', EXISTS (SELECT FROM pg_catalog.pg_class c
                        WHERE c.relrowsecurity AND pg_catalog.row_security_active(c.oid)),
  'excluded', (
    WITH RECURSIVE matched (number, relation) AS (
      SELECT number, c.oid
      FROM pg_catalog.unnest($1::pg_catalog.text[]) WITH ORDINALITY AS wanted (pattern, number),
           pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
      WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND nspname !~ '^(pg_|information_schema$)'
        AND (relname ILIKE pattern OR nspname || '.' || relname ILIKE pattern)
      UNION SELECT number, inhrelid FROM matched JOIN pg_catalog.pg_inherits ON inhparent = relation)
    SELECT pg_catalog.json_agg(pg_catalog.json_build_array(number, nspname, relname))
    FROM matched JOIN pg_catalog.pg_class c ON c.oid = relation
         JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace))
FROM pg_catalog.pg_database d WHERE d.datname = pg_catalog.current_database())";

struct OneDocument : RowSink {
  bool take(std::span<const Column> /*columns*/, const Row& row) override {
    json = parse_json(row.front().value_or("")).value_or(Json());
    return true;
  }

  Json json;
};

Settings locale_in(const Json& facts) {
  const Json& database = member(facts, "database");
  Settings options;
  const auto add = [&](std::string_view option, const Json& value) {
    if (value.is_string()) options.emplace_back(option, text_of(value));
  };
  add("ENCODING", member(facts, "encoding"));
  add("LC_COLLATE", member(database, "datcollate"));
  add("LC_CTYPE", member(database, "datctype"));
  if (const Json& provider = member(database, "datlocprovider"); provider == "i") {
    add("LOCALE_PROVIDER", "icu");
    add("ICU_LOCALE", member(database, "daticulocale"));
    add("ICU_LOCALE", member(database, "datlocale"));
    add("ICU_RULES", member(database, "daticurules"));
  } else if (provider == "b") {
    add("LOCALE_PROVIDER", "builtin");
    add("BUILTIN_LOCALE", member(database, "datlocale"));
  } else if (provider == "c") {
    add("LOCALE_PROVIDER", "libc");
  }
  return options;
}

// Inside quotes, nothing is a wildcard to pg_dump.
std::string for_pg_dump(const Json& name) {
  return '"' + absl::StrReplaceAll(name.get<std::string>(), {{"\"", "\"\""}}) + '"';
}

std::optional<Error> add_excluded(Survey& survey, const std::vector<std::string>& exclusions,
                                  const Json& matches) {
  std::vector<bool> matched(exclusions.size());
  for (const Json& match : matches) {
    matched.at(match[0].get<std::size_t>() - 1) = true;
    survey.excluded_tables.push_back(for_pg_dump(match[1]) + '.' + for_pg_dump(match[2]));
  }
  const auto idle = std::ranges::find(matched, false);
  if (idle == matched.end()) return std::nullopt;
  const std::string& name = exclusions[static_cast<std::size_t>(idle - matched.begin())];
  return Error::of(Fault::kInvalidArgument,
                   "exclude_tables has " + config::quote(name) + ", which matches no table");
}

}  // namespace

Async<Result<Survey>> survey_source(Connection& connection,
                                    const std::vector<std::string>& exclusions, Outcome& outcome) {
  Statement statement{.sql = std::string(kSurveySql)};
  Json& patterns = statement.parameters.emplace_back(Json::array());
  for (const std::string& name : exclusions) patterns.push_back(catalog::like_pattern(name));
  OneDocument facts;
  outcome.error = co_await connection.open(outcome.trace_seed);
  if (!outcome.error) co_await execute(connection, statement, facts, outcome);
  // These rows are not the caller's.
  outcome.rows = 0;
  if (!outcome.error && !member(facts.json, "version").is_number()) {
    outcome.error = Error::of(Fault::kPostgresError, "it did not describe itself");
  }
  if (outcome.error) co_return blame(Side::kSource, *outcome.error);

  Survey survey{.major_version = member(facts.json, "version").get<int>(),
                .locale = locale_in(facts.json),
                .hides_rows = member(facts.json, "hides_rows") != false};
  for (const Json& pair : member(facts.json, "extensions")) {
    survey.extensions.push_back({std::string(text_of(pair[0])), std::string(text_of(pair[1]))});
  }
  if (auto error = add_excluded(survey, exclusions, member(facts.json, "excluded"))) {
    co_return *std::move(error);
  }
  co_return survey;
}

}  // namespace pgtether::mcp::sandboxes
