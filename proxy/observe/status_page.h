#pragma once

#include <string>
#include <string_view>

namespace pgtether::observe {

std::string_view status_page();
// Allows the page's own script and style, and requests to its own origin. Nothing else.
std::string status_page_security_policy();

}  // namespace pgtether::observe
