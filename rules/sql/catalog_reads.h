#pragma once

#include <array>
#include <cstddef>

#include "rules/sql/token_stream.h"

namespace pgtether::sql {

// Whether `relation` is a table or view of pg_catalog or information_schema.
bool is_catalog(const QualifiedName& relation, Encoding encoding);

// Hears of each source of rows in a query, and tells whether they are all system catalogs.
class CatalogReads {
 public:
  explicit CatalogReads(Encoding encoding) : encoding_(encoding) {}

  void add_relation(const QualifiedName& relation);
  // `arguments` is at the opening parenthesis. A function in the select list can return rows too.
  void add_call(const QualifiedName& function, const TokenStream& arguments);
  void rule_out() { ruled_out_ = true; }

  // A CTE hides a table of its name from where it is defined to the end of its query, which is
  // `depth` parentheses deep. Only a recursive one does so inside its own body.
  void begin_cte(const Token& name, std::size_t depth, bool recursive);
  void end_cte();
  void leave_depth(std::size_t depth);

  [[nodiscard]] bool nothing_else() const { return !ruled_out_; }
  [[nodiscard]] bool only_catalogs() const { return found_catalog_ && !ruled_out_; }

 private:
  struct Cte {
    Token name;
    std::size_t depth = 0;
    bool visible = false;
  };
  static constexpr std::size_t kMaxCtes = 24;

  [[nodiscard]] bool is_cte(const Name& name) const;

  Encoding encoding_;
  bool found_catalog_ = false;
  bool ruled_out_ = false;
  std::size_t cte_count_ = 0;
  std::array<Cte, kMaxCtes> ctes_;
};

}  // namespace pgtether::sql
