#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/mcp/error.h"
#include "proxy/mcp/json.h"

namespace pgtether::mcp {

struct Warning {
  std::string_view code;
  std::string message;
};

// What every tool answers with.
struct Envelope {
  static Envelope failure(Error error);

  // As a JSON object.
  void append_to(std::string& text) const;

  std::string summary;
  std::optional<Error> error;
  std::vector<Warning> warnings;
  std::vector<Handle> handles;
  Json evidence = Json::object();
  Json result;
  // A JSON array, which ends `result` as "rows". It is text already, since a tree of a thousand
  // rows would cost more than the query.
  std::string rows;
};

}  // namespace pgtether::mcp
