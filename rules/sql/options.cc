#include "rules/sql/options.h"

#include "rules/sql/ascii.h"

namespace pgtether::sql {
namespace {

bool is_false(const TokenStream& tokens) {
  const Name name = tokens.name_of(tokens.current());
  const std::string_view value = plain_string(tokens.current()).value_or(name.view());
  return spells(value, "false") || spells(value, "off") || tokens.current().text == "0";
}

}  // namespace

bool take_option_list(TokenStream& tokens, std::string_view wanted) {
  bool on = false;
  while (tokens.accept_any('(', ',')) {
    const Token option = tokens.take();
    const Name name = tokens.name_of(option);
    // The last mention counts.
    if ((option.is("analyse") ? "analyze" : name.view()) == wanted) on = !is_false(tokens);
    while (!tokens.done() && !tokens.current().is_any(',', ')')) tokens.skip();
  }
  tokens.accept(')');
  return on;
}

}  // namespace pgtether::sql
