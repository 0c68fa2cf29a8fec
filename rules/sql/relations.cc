#include "rules/sql/relations.h"

#include <vector>

#include "rules/sql/token_stream.h"

namespace pgtether::sql {

std::set<std::string> relations_in(std::string_view text) {
  std::set<std::string> names;
  // For each open parenthesis, whether a comma there comes between the items of a FROM.
  std::vector<bool> in_from = {false};
  bool expects_relation = false;
  for (TokenStream tokens(text, {}); !tokens.done();) {
    const Token token = tokens.current();
    const bool is_keyword = token.is_any("select", "values", "with", "table", "only", "lateral");
    if (expects_relation && token.is_name() && !is_keyword) {
      const Token name = tokens.take_qualified_name().name;
      if (!tokens.at('(')) names.emplace(tokens.name_of(name).view());
      expects_relation = false;
      continue;
    }
    tokens.take();
    if (token.is('(')) {
      in_from.push_back(false);
    } else if (token.is(')') && in_from.size() > 1) {
      in_from.pop_back();
    } else if (token.is_any("from", "select", "where", "group", "order", "window", "for")) {
      in_from.back() = token.is("from");
    }
    expects_relation = token.is_any("from", "join", "table") || (token.is(',') && in_from.back()) ||
                       (expects_relation && token.is_any('(', "only", "lateral"));
  }
  return names;
}

}  // namespace pgtether::sql
