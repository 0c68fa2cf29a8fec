#include "proxy/mcp/envelope.h"

#include <fmt/format.h>

#include <utility>

namespace pgtether::mcp {

Envelope Envelope::failure(Error error) {
  Envelope envelope{.summary = fmt::format("ERROR {}: {}", error.code, error.message),
                    .handles = error.handles};
  envelope.error = std::move(error);
  return envelope;
}

void Envelope::append_to(std::string& text) const {
  text.reserve(text.size() + rows.size() + kilobytes(4).value);
  text.append(error ? R"({"ok":false,"summary":)" : R"({"ok":true,"summary":)");
  append_quoted(text, summary);
  text.append(R"(,"errors":[)");
  if (error) append_json(text, error->to_json());
  append_list(text.append(R"(],"warnings":)"), "[]", warnings, [&](const Warning& warning) {
    append_json(text, {{"code", warning.code}, {"message", warning.message}});
  });
  append_list(text.append(R"(,"detailHandles":)"), "[]", handles, [&](const Handle& handle) {
    append_json(text, {{"tool", handle.tool}, {"arguments", handle.arguments}});
  });
  append_json(text.append(R"(,"evidence":)"), evidence);
  append_json(text.append(R"(,"result":)"), result);
  if (!rows.empty()) {
    text.pop_back();
    text.append(R"(,"rows":)").append(rows).append("}");
  }
  text += '}';
}

}  // namespace pgtether::mcp
