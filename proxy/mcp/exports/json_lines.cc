// One JSON object to a line, with the values that a page of run_sql would have.

#include <cstdint>
#include <utility>
#include <vector>

#include "proxy/mcp/exports/encoder.h"

namespace pgtether::mcp::exports {
namespace {

class JsonLines final : public Encoder {
 public:
  explicit JsonLines(std::span<const Column> columns) {
    for (const Column& column : columns) {
      std::string lead = fields_.empty() ? "{" : ",";
      append_quoted(lead, column.name);
      fields_.push_back({lead + ':', column.type});
    }
  }

  Failure add(const Row& row, std::string& output) override {
    for (std::size_t index = 0; index < fields_.size(); ++index) {
      output += fields_[index].lead;
      append_value(output, fields_[index].type, row[index]);
    }
    output += "}\n";
    return std::nullopt;
  }

 private:
  struct Field {
    // All that comes between the value before and this one.
    std::string lead;
    std::uint32_t type;
  };

  std::vector<Field> fields_;
};

}  // namespace

std::unique_ptr<Encoder> json_lines_encoder(std::span<const Column> columns) {
  return std::make_unique<JsonLines>(columns);
}

}  // namespace pgtether::mcp::exports
