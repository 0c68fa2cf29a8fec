#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "rules/policy.h"

namespace pgtether {

// The settings that scale the planner's estimate and leave the work as it is. A session that could
// choose them could choose its own max_cost.
inline constexpr auto kCostConstants = std::to_array<std::string_view>(
    {"seq_page_cost", "random_page_cost", "cpu_tuple_cost", "cpu_index_tuple_cost",
     "cpu_operator_cost", "parallel_setup_cost", "parallel_tuple_cost", "effective_cache_size"});

// `setting` is in lower case.
inline bool would_move_max_cost(const Policy& policy, std::string_view setting) {
  return policy.max_cost && std::ranges::find(kCostConstants, setting) != kCostConstants.end();
}

}  // namespace pgtether
