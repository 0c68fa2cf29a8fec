#include "proxy/observe/status_page.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "protocol/passwords.h"

namespace pgtether::observe {
namespace {

std::string hash_of_element(std::string_view tag) {
  const std::string opening = fmt::format("<{}>", tag);
  std::string_view text = status_page();
  text.remove_prefix(text.find(opening) + opening.size());
  return absl::Base64Escape(protocol::sha256(text.substr(0, text.find(fmt::format("</{}>", tag)))));
}

}  // namespace

std::string_view status_page() {
  return
#include "status_page.inc"
      ;
}

std::string status_page_security_policy() {
  return fmt::format(
      "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'",
      hash_of_element("script"), hash_of_element("style"));
}

}  // namespace pgtether::observe
