#include "rules/sql/query.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "rules/sql/calls.h"
#include "rules/sql/catalog_reads.h"
#include "rules/sql/functions.h"
#include "rules/sql/targets.h"
#include "rules/sql/words.h"

namespace pgtether::sql {
namespace {

// What the next token can be. INSERT, UPDATE, DELETE and MERGE are not reserved words, so only
// their place tells a write from a column's name.
enum class Place : std::uint8_t {
  kOther,
  kStatement,  // a query or a write
  kQuery,      // a query or an expression
  kCteBody,
  kFromItem,
  kAfterFromItem,
  kJoinCondition,
  kAfterTarget,  // of a write
  kInsertedRows,
};

// The state inside one pair of parentheses or brackets.
struct Level {
  Place place = Place::kOther;
  bool in_query = false;      // FROM and INTO start clauses here, unlike in extract(… FROM …)
  bool in_substring = false;  // FOR gives a length here
  bool recursive = false;
};

bool at_write(const TokenStream& tokens) {
  return tokens.current().is_any("insert", "update", "delete", "merge");
}

// Follows just enough of the grammar to find a query's writes, locks, calls and sources of rows.
// It passes over all else, so syntax that is newer than this code reads as an expression.
class QueryScanner {
 public:
  explicit QueryScanner(Reading& reading)
      : reading_(reading), tokens_(reading.tokens), catalogs_(tokens_.dialect().encoding) {
    level().place = Place::kStatement;
  }

  void run() {
    const TokenStream start = tokens_;
    while (!tokens_.done() && (depth_ > 0 || !tokens_.at(')'))) step();
    if (has_function_in_from_) check_columns_as_calls(reading_, start);
    conclude(start.offset());
  }

 private:
  static constexpr std::size_t kMaxDepth = 255;

  Level& level() { return levels_.at(std::min(depth_, kMaxDepth)); }
  bool in_from() {
    return level().place == Place::kAfterFromItem || level().place == Place::kJoinCondition;
  }

  void step() {
    if (!tokens_.current().is_name()) {
      read_symbol_or_constant();
    } else if (!read_start() && !read_from_item() && !read_keyword()) {
      read_expression_name();
    }
  }

  void read_symbol_or_constant() {
    if (tokens_.at('.')) {
      has_nonscalar_call_ = has_field_ = true;
      read_field(reading_);
      return;
    }
    const Token symbol = tokens_.take();
    if (symbol.is_any('(', '[')) {
      open();
    } else if (symbol.is_any(')', ']')) {
      close();
    } else if (symbol.is(',') && in_from()) {
      level().place = Place::kFromItem;
    } else if (level().place == Place::kQuery) {
      level().place = Place::kOther;
    }
  }

  void open() {
    Place& outer = level().place;
    Place inner = Place::kQuery;
    if (outer == Place::kCteBody) {
      inner = Place::kStatement;
    } else if (outer == Place::kFromItem) {
      inner = Place::kFromItem;
      outer = Place::kAfterFromItem;
    } else if (outer == Place::kInsertedRows) {
      has_inserted_values_ = true;
    } else if (outer == Place::kStatement || outer == Place::kQuery) {
      outer = Place::kOther;
    }
    ++depth_;
    level() = {.place = inner};
    if (depth_ >= kMaxDepth) lose_track();
  }

  void close() {
    if (depth_ == 0) return;
    catalogs_.leave_depth(depth_--);
    if (depth_ >= kMaxDepth) lose_track();
    if (level().place == Place::kCteBody) read_cte_tail();
  }

  // Levels this deep share one state, in which every word has its most demanding meaning.
  void lose_track() {
    level() = {.in_query = true};
    catalogs_.rule_out();
    has_function_in_from_ = true;
  }

  // The first word of a query or a write.
  bool read_start() {
    const Place place = level().place;
    if ((place == Place::kStatement || depth_ >= kMaxDepth) && at_write(tokens_)) {
      read_write();
      return true;
    }
    if (place != Place::kStatement && place != Place::kQuery && place != Place::kFromItem) {
      return false;
    }
    if (place != Place::kFromItem) level().place = Place::kOther;
    if (tokens_.accept("with")) {
      level().recursive = !tokens_.following().is_any("as", '(') && tokens_.accept("recursive");
      read_cte_head();
    } else if (tokens_.accept("table")) {
      level().place = Place::kFromItem;
    } else if (tokens_.at("values") && tokens_.following().is('(')) {
      tokens_.take();
      level().place = Place::kOther;
    } else {
      return false;
    }
    has_query_ = true;
    return true;
  }

  void read_write() {
    const Token verb = tokens_.take();
    const WriteTarget target = read_write_target(reading_, verb);
    level() = {.place = Place::kAfterTarget, .in_query = true};
    catalogs_.rule_out();
    if (depth_ == 0) {
      verb_ = verb;
      target_ = target;
    } else {
      has_writing_cte_ = true;
    }
  }

  // name [(columns)] AS [[NOT] MATERIALIZED]
  void read_cte_head() {
    catalogs_.begin_cte(tokens_.take(), depth_, level().recursive);
    if (tokens_.at('(')) tokens_.skip();
    tokens_.accept("as");
    tokens_.accept_any("materialized", "not materialized");
    level().place = Place::kCteBody;
  }

  // [SEARCH … BY columns SET column] [CYCLE columns SET column … USING column] [,]
  void read_cte_tail() {
    catalogs_.end_cte();
    if (tokens_.accept_any("search depth first by", "search breadth first by")) {
      skip_columns_and_set();
    }
    if (tokens_.accept("cycle")) {
      skip_columns_and_set();
      tokens_.skip_past("using");
      tokens_.take();
    }
    level().place = Place::kStatement;
    if (tokens_.accept(',')) read_cte_head();
  }

  void skip_columns_and_set() {
    tokens_.take();
    while (tokens_.accept(',')) tokens_.take();
    if (tokens_.accept("set")) tokens_.take();
  }

  bool read_from_item() {
    if (level().place != Place::kFromItem || tokens_.current().is("select")) return false;
    if (tokens_.accept_any("lateral", "only", "rows from")) return true;
    level().place = Place::kAfterFromItem;
    const QualifiedName item = read_name(reading_, Notation::kUnlikely);
    if (!tokens_.at('(')) {
      has_relation_ = true;
      catalogs_.add_relation(item);
      return true;
    }
    has_function_in_from_ = true;
    open_call(item);
    return true;
  }

  // Only reserved words, which nothing but a label can be named after.
  bool read_keyword() {
    if (tokens_.accept("as")) {
      tokens_.take_qualified_name();
    } else if (tokens_.accept("select")) {
      level() = {.in_query = true};
      has_query_ = true;
    } else if (tokens_.accept("is")) {
      tokens_.accept_any("distinct from", "not distinct from");
    } else if (tokens_.accept_any("union", "intersect", "except")) {
      tokens_.accept_any("all", "distinct");
      level().place = Place::kQuery;
      has_query_ = true;
    } else if (!level().in_substring && tokens_.accept("for")) {
      read_row_lock();
    } else {
      return read_clause() || (depth_ == 0 && read_outermost_clause());
    }
    return true;
  }

  bool read_clause() {
    Level& here = level();
    if ((here.in_query && tokens_.accept("from")) || (in_from() && tokens_.accept("join")) ||
        (here.place == Place::kAfterTarget && tokens_.accept("using"))) {
      here.place = Place::kFromItem;
    } else if (here.in_query && tokens_.accept("into")) {
      read_select_into(reading_);
    } else if (here.place != Place::kOther && tokens_.accept("on")) {
      here.place = in_from() ? Place::kJoinCondition : Place::kOther;
    } else if (tokens_.accept_any("where", "group by", "having", "window", "order by", "limit",
                                  "offset", "fetch")) {
      here.place = Place::kOther;
    } else {
      return false;
    }
    has_outer_clause_ |= depth_ == 0;
    return true;
  }

  bool read_outermost_clause() {
    if (tokens_.accept("returning")) {
      reading_.statement.has_returning = true;
      level().place = Place::kOther;
    } else if (tokens_.accept("with no data")) {
      runs_ = false;
    } else if (verb_.is("insert") && tokens_.accept("default values")) {
      has_inserted_values_ = true;
    } else if (verb_.is("insert") && tokens_.at("values") && tokens_.following().is('(')) {
      tokens_.take();
      level().place = Place::kInsertedRows;
    } else {
      return false;
    }
    return true;
  }

  void read_row_lock() {
    for (const std::string_view strength : {"update", "no key update", "share", "key share"}) {
      if (tokens_.accept(strength)) {
        reading_.demands.require(Access::kReadWrite, "SELECT FOR", strength);
        level().place = Place::kOther;
        return;
      }
    }
  }

  void read_expression_name() {
    const QualifiedName name = read_name(reading_, Notation::kUnlikely);
    // After an item of FROM, it is an alias with its columns.
    if (tokens_.at('(') && level().place != Place::kAfterFromItem) open_call(name);
  }

  void open_call(const QualifiedName& function) {
    catalogs_.add_call(function, tokens_);
    // The parenthesis after the target of an INSERT opens its list of columns.
    const bool is_call = !verb_.is("insert") || depth_ > 0;
    if (is_call && !reading_.calls_user_function && !is_syntax(function.name)) {
      const Name name = tokens_.name_of(function.name);
      if (function.qualified() || !is_scalar_builtin(name.view())) {
        has_nonscalar_call_ = true;
        reading_.calls_user_function = !is_builtin(function, name.view());
      }
    }
    tokens_.take();
    open();
    level().in_substring = function.name.is_any("substring", "overlay");
  }

  [[nodiscard]] bool is_builtin(const QualifiedName& function, std::string_view name) const {
    if (function.qualified()) return tokens_.name_of(function.qualifier) == "pg_catalog";
    return name.starts_with("pg_") || name == "generate_series" || is_catalog_row_source(name) ||
           find_guarded_function(name);
  }

  void conclude(std::size_t start) {
    Statement& statement = reading_.statement;
    const bool writes = verb_.is_name();
    if (writes) statement.changes = Changes::kInTag;
    if (has_writing_cte_) statement.changes = Changes::kHidden;
    if (runs_) statement.plannable = Plannable{.span = reading_.span_from(start)};
    statement.reads_only_catalogs = catalogs_.only_catalogs();
    statement.is_plain_insert = has_inserted_values_ && !has_query_ && !has_nonscalar_call_ &&
                                !statement.has_returning && !reading_.sets_config;
    if (verb_.is_any("update", "delete") && !has_outer_clause_ && target_.table.name.is_name()) {
      statement.unfiltered_write = describe_unfiltered_write(tokens_, target_, verb_);
    }
    if (reading_.calls_user_function && !has_relation_ && statement.changes == Changes::kNone) {
      statement.routine = Routine::kFunction;
    }
    reading_.is_read = !writes;
    // Both (x).f and, after a function in FROM, t.f can be calls.
    reading_.runs_no_user_code = catalogs_.nothing_else() && !has_field_ && !has_function_in_from_;
  }

  Reading& reading_;
  TokenStream& tokens_;
  CatalogReads catalogs_;
  std::array<Level, kMaxDepth + 1> levels_;
  std::size_t depth_ = 0;

  Token verb_;  // of the outermost statement, if that is a write
  WriteTarget target_;
  bool has_inserted_values_ = false;
  bool has_outer_clause_ = false;  // WHERE, FROM or USING, in the case of a write
  bool has_relation_ = false;
  bool has_query_ = false;
  bool has_writing_cte_ = false;
  bool has_function_in_from_ = false;
  bool has_field_ = false;
  bool has_nonscalar_call_ = false;
  bool runs_ = true;
};

}  // namespace

bool at_query(const TokenStream& tokens) {
  return tokens.current().is_any("select", "with", "values", "table", '(') || at_write(tokens);
}

void read_query(Reading& reading) { QueryScanner(reading).run(); }

}  // namespace pgtether::sql
