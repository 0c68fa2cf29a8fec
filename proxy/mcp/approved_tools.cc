#include "proxy/mcp/approved_tools.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "config/operations.h"
#include "config/principals.h"
#include "proxy/mcp/purposes.h"
#include "rules/sql/relations.h"

namespace pgtether::mcp {
namespace {

using Definition = std::shared_ptr<const ApprovedOperation>;
using ValueType = OperationParameter::Type;

bool is_tenant(const OperationParameter& parameter) {
  return parameter.from == OperationParameter::Source::kTenant;
}

bool runs_on(const ApprovedOperation& operation, const Profile& profile) {
  return operation.profile.empty() || operation.profile == profile.name;
}

bool may_use(const Identity& identity, const ApprovedOperation& operation) {
  const auto is_its_profile = [&](const Profile* profile) { return runs_on(operation, *profile); };
  return matches_any_pattern(identity.policy().operations, operation.name) &&
         (!identity.principal->tenant.empty() ||
          std::ranges::none_of(operation.parameters, is_tenant)) &&
         (operation.profile.empty() || std::ranges::any_of(identity.profiles(), is_its_profile));
}

bool is_number(ValueType type) { return type == ValueType::kInt || type == ValueType::kNumeric; }

Json as_json(const OperationParameter& parameter, const std::string& text) {
  if (!is_number(parameter.type) && parameter.type != ValueType::kBoolean) return text;
  const Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? Json(text) : value;
}

Json schema_of(const OperationParameter& parameter) {
  Json schema = {{"type", "string"}};
  if (parameter.type == ValueType::kInt) schema["type"] = "integer";
  if (parameter.type == ValueType::kNumeric) schema["type"] = "number";
  if (parameter.type == ValueType::kBoolean) schema["type"] = "boolean";
  if (is_number(parameter.type)) {
    if (parameter.min) schema["minimum"] = as_json(parameter, *parameter.min);
    if (parameter.max) schema["maximum"] = as_json(parameter, *parameter.max);
  }
  for (const std::string& choice : parameter.choices) {
    schema["enum"].push_back(as_json(parameter, choice));
  }
  if (parameter.fallback) schema["default"] = as_json(parameter, *parameter.fallback);
  return schema;
}

// The values of $1, $2 and so on.
std::variant<Json, Error> values_for(const ApprovedOperation& operation, const Call& call) {
  Json values = Json::array();
  for (const OperationParameter& parameter : operation.parameters) {
    if (is_tenant(parameter)) {
      values.push_back(call.identity.principal->tenant);
      continue;
    }
    const std::string value = parameter_text(member(call.arguments, parameter.name))
                                  .value_or(parameter.fallback.value_or(""));
    if (!parameter.accepts(value)) {
      return Error::of(Fault::kInvalidArgument,
                       fmt::format("{} must be {}", parameter.name, parameter.expectation()));
    }
    values.push_back(parameter.as_bound(value));
  }
  return values;
}

Async<Envelope> run_approved(Call& call, Definition definition) {
  auto values = values_for(*definition, call);
  if (auto* error = std::get_if<Error>(&values)) co_return Envelope::failure(std::move(*error));
  if (!definition->profile.empty()) call.arguments["profile"] = definition->profile;
  auto ordered =
      call.order(purpose::approved, {.sql = definition->sql, .parameters = std::get<Json>(values)});
  if (auto* error = std::get_if<Error>(&ordered)) co_return Envelope::failure(std::move(*error));

  auto& order = std::get<Order>(ordered);
  order.approved = definition;
  if (!definition->order_by.empty()) order.keyset = Keyset{definition, order.statement.parameters};
  co_return co_await call.perform(std::move(order));
}

Tool tool_of(const Definition& definition) {
  Tool tool{.name = definition->name,
            .description = definition->description,
            .run = [definition](Call& call) { return run_approved(call, definition); },
            .uses_profile = definition->profile.empty()};
  for (const OperationParameter& parameter : definition->parameters) {
    if (is_tenant(parameter)) continue;
    const std::string description =
        parameter.description.empty()
            ? parameter.expectation()
            : fmt::format("{} ({})", parameter.description, parameter.expectation());
    tool.parameters.push_back({parameter.name, Parameter::Type::kScalar, description,
                               !parameter.fallback, schema_of(parameter)});
  }
  return tool;
}

// As a later leg would send it, so that the keys are shown to exist and to have an order.
Statement statement_to_examine(const Definition& definition) {
  Json samples = Json::array();
  for (const OperationParameter& parameter : definition->parameters) {
    samples.push_back(parameter.sample());
  }
  if (definition->order_by.empty()) return {.sql = definition->sql, .parameters = samples};
  return Keyset{definition, samples, Watermark(definition->order_by.size(), "")}.statement();
}

// PREPARE checks the names, and EXPLAIN the types of the values and the role's privileges.
Async<std::optional<Error>> examine(Connection& connection, Definition definition) {
  const Statement statement = statement_to_examine(definition);
  std::vector<std::string> literals;
  for (const Json& sample : statement.parameters) {
    literals.push_back(text_of(sample).empty() ? "NULL" : fmt::format("'{}'", text_of(sample)));
  }
  const std::string name = "pgtether_" + definition->version;
  const std::string prepare =
      fmt::format("PREPARE {} AS {}{}", name, statement.prefix, statement.sql);
  const std::string explain =
      fmt::format("EXPLAIN EXECUTE {}{}", name,
                  literals.empty() ? "" : fmt::format("({})", fmt::join(literals, ", ")));
  std::optional<Error> error = co_await connection.ask(prepare);
  if (!error) error = co_await connection.ask(explain);
  // It would be a position in the text above.
  if (error) error->details.erase("position");
  co_return error;
}

}  // namespace

std::vector<Tool> approved_tools(const Identity& identity) {
  std::vector<Tool> tools;
  for (const Definition& definition : identity.config().operations) {
    if (may_use(identity, *definition)) tools.push_back(tool_of(definition));
  }
  return tools;
}

std::vector<Handle> approved_alternatives(const Identity& identity, const net::Grant& grant,
                                          std::string_view sql) {
  constexpr std::size_t kMostOffered = 5;
  std::vector<Handle> handles;
  if (identity.config().operations.empty()) return handles;

  const std::set<std::string> relations = sql::relations_in(sql);
  const auto is_read = [&](const std::string& name) { return relations.contains(name); };
  const Profile& profile = grant.route()->profile;
  for (const Definition& definition : identity.config().operations) {
    if (handles.size() == kMostOffered || std::ranges::none_of(definition->relations, is_read) ||
        !runs_on(*definition, profile) || !may_use(identity, *definition)) {
      continue;
    }
    Json& arguments = handles.emplace_back(Handle{definition->name}).arguments;
    for (const OperationParameter& parameter : definition->parameters) {
      if (is_tenant(parameter)) continue;
      arguments[parameter.name] =
          parameter.fallback ? as_json(parameter, *parameter.fallback) : Json();
    }
    if (definition->profile.empty() && identity.profiles().size() > 1) {
      arguments["profile"] = profile.name;
    }
  }
  return handles;
}

Async<std::vector<Examination>> examine_approved(Connection& connection) {
  const net::Grant& grant = connection.grant();
  std::vector<Examination> examinations;
  for (const Definition& definition : grant.config().operations) {
    if (!matches_any_pattern(grant.principal()->policy->operations, definition->name) ||
        !runs_on(*definition, grant.route()->profile)) {
      continue;
    }
    std::optional<Error> error = co_await examine(connection, definition);
    examinations.push_back({definition->name, std::move(error)});
  }
  co_return examinations;
}

}  // namespace pgtether::mcp
