#include "proxy/observe/redaction.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "rules/digest.h"
#include "rules/sql/tokenizer.h"

namespace pgtether::observe {
namespace {

using sql::Token;
using sql::TokenKind;

bool is_literal(const Token& token) {
  return token.kind == TokenKind::kString || token.kind == TokenKind::kNumber ||
         token.kind == TokenKind::kUnreadable;
}

// Finds the password of CREATE or ALTER ROLE, which may have been given the wrong quotes or none.
class PasswordFinder {
 public:
  bool hides(const Token& token) {
    if (token.is(';')) *this = {};
    const bool hidden = in_password_;
    in_role_ |= previous_.is_any("create", "alter") && token.is_any("role", "user", "group");
    // Only a string is sure to be the whole of it.
    if (token.kind == TokenKind::kString) in_password_ = false;
    in_password_ |= in_role_ && token.is("password");
    previous_ = token;
    return hidden;
  }

 private:
  Token previous_;
  bool in_role_ = false;
  bool in_password_ = false;
};

void add_to_shape(std::string& shape, const Token& token, bool is_value) {
  if (is_value && shape.ends_with("? , ")) {
    shape.resize(shape.size() - 2);
    return;
  }
  if (is_value) {
    shape += '?';
  } else if (token.kind == TokenKind::kQuotedName) {
    shape += token.text;
  } else {
    std::ranges::transform(token.text, std::back_inserter(shape), sql::to_lower);
  }
  shape += ' ';
}

}  // namespace

Redacted redact(std::string_view sql, sql::Dialect dialect) {
  Redacted result;
  result.sql.reserve(sql.size());
  std::string shape;
  shape.reserve(2 * sql.size());
  PasswordFinder password;
  const char* previous_end = nullptr;
  bool was_secret = false;

  sql::Tokenizer tokenizer(sql, dialect);
  for (Token token = tokenizer.next(); token.kind != TokenKind::kEnd; token = tokenizer.next()) {
    const bool secret = password.hides(token);
    const bool apart = previous_end != nullptr && token.text.data() != previous_end;
    previous_end = token.text.data() + token.text.size();
    if (std::exchange(was_secret, secret) && secret) continue;

    const bool hidden = secret || is_literal(token);
    if (apart) result.sql += ' ';
    result.sql += hidden ? "?" : token.text;
    if (!token.is(';')) add_to_shape(shape, token, hidden || token.kind == TokenKind::kParameter);
  }
  result.digest = short_digest(shape);
  return result;
}

bool may_hold_password(std::string_view text) {
  constexpr auto kSigns =
      std::to_array<std::string_view>({"passw", "passphrase", "pwd", "secret", "crypt", "://"});
  return std::ranges::any_of(kSigns, [&](std::string_view sign) {
    return !std::ranges::search(text, sign, {}, sql::to_lower).empty();
  });
}

}  // namespace pgtether::observe
