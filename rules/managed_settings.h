#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rules/policy.h"

namespace pgtether {

// The server settings that back the budgets up, and the values that one session may give them.
class ManagedSettings {
 public:
  using Values = std::vector<std::pair<std::string, std::string>>;

  static constexpr std::string_view kReadOnly = "default_transaction_read_only";
  // Makes the server notice, in mid-statement, that the proxy has hung up. Not every server has it.
  static constexpr std::string_view kConnectionCheck = "client_connection_check_interval";
  static constexpr std::string_view kConnectionCheckValue = "500";
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout", kReadOnly,
       kConnectionCheck});

  enum class Cause : std::uint8_t {
    kClientSetIt,  // any value within the budget stands
    kRefresh,      // after login, a reset or a reload: values left from an older policy go too
  };

  // `requested` is what the client asked for at start-up. A stricter value there stays.
  ManagedSettings(const Policy& policy, const Values& requested);

  static bool is_managed(std::string_view name);

  // Returns whether any budget changed.
  bool follow(const Policy& policy);
  void add_connection_check();

  using Budgets = std::array<std::int32_t, kNames.size()>;
  // With what the client asked for, they decide what inject() gives.
  [[nodiscard]] Budgets budgets() const;

  // The values for the start-up packet, to which RESET will return.
  Values inject();
  [[nodiscard]] bool survive_reset() const;

  // The settings worth reading back.
  [[nodiscard]] std::vector<std::string_view> names() const;
  // The value to set, if `shown`, as SHOW prints it, may not stand.
  [[nodiscard]] std::optional<std::string> correct(std::string_view name, std::string_view shown,
                                                   Cause cause) const;

 private:
  // Values are milliseconds, or 1 for on, and as wide as the server's. For all of them 0 is the
  // loosest, and then lower is stricter.
  struct Setting {
    std::int32_t budget = 0;
    std::int32_t requested = 0;
    std::int32_t injected = 0;
    std::int32_t before_reload = 0;

    [[nodiscard]] bool allows(std::int32_t value) const {
      return budget == 0 || (value > 0 && value <= budget);
    }
    [[nodiscard]] std::int32_t initial() const { return allows(requested) ? requested : budget; }
    [[nodiscard]] bool in_use() const { return budget != 0 || injected != 0 || before_reload != 0; }
  };

  static std::size_t index_of(std::string_view name);

  std::array<Setting, kNames.size()> settings_;
};

}  // namespace pgtether
