#include "proxy/mcp/writes/record.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace pgtether::mcp::writes {
namespace {

constexpr int kFormatVersion = 1;
// In the order of Stage.
constexpr auto kStages = std::to_array<std::string_view>({"running", "committing", "committed"});

}  // namespace

std::optional<Record> Record::decode(const std::string& text) {
  const Json json = parse_json(text).value_or(Json());
  const auto text_at = [&](std::string_view key) {
    return std::string(text_of(member(json, key)));
  };
  const auto* const stage = std::ranges::find(kStages, text_at("stage"));
  const Json& id = member(json, "transaction_id");
  const Json& receipt = member(json, "receipt");
  if (member(json, "format") != kFormatVersion || stage == kStages.end() ||
      !id.is_number_unsigned() || (stage != kStages.begin() && !receipt.is_object())) {
    return std::nullopt;
  }
  return Record{.stage = static_cast<Stage>(stage - kStages.begin()),
                .operation_id = text_at("operation_id"),
                .input = text_at("input"),
                .history = {text_at("database"), text_at("timeline")},
                .transaction_id = id.get<std::uint64_t>(),
                .receipt = receipt};
}

std::string Record::encode() const {
  return dump({{"format", kFormatVersion},
               {"stage", kStages.at(static_cast<std::size_t>(stage))},
               {"operation_id", operation_id},
               {"input", input},
               {"database", history.database},
               {"timeline", history.timeline},
               {"transaction_id", transaction_id},
               {"receipt", receipt}});
}

}  // namespace pgtether::mcp::writes
