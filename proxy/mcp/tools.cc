#include "proxy/mcp/tools.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "config/wording.h"
#include "proxy/mcp/approved_tools.h"
#include "proxy/mcp/audit.h"
#include "proxy/mcp/sandboxes/tools.h"

namespace pgtether::mcp {
namespace {

using Type = Parameter::Type;

// In the order of Type.
constexpr auto kSchemaTypes =
    std::to_array<std::string_view>({"string", "integer", "boolean", "array", "string"});
constexpr auto kExpectations = std::to_array<std::string_view>(
    {"a string with no NUL in it", "a whole number of at least 1", "true or false",
     "an array of at most 65535 values", "a single value"});

const Parameter& profile_parameter() {
  static const Parameter kProfile{"profile", Type::kText,
                                  "From list_profiles; default: the first."};
  return kProfile;
}

const Parameter* find_parameter(const Tool& tool, std::string_view name) {
  const auto found = std::ranges::find(tool.parameters, name, &Parameter::name);
  if (found != tool.parameters.end()) return &*found;
  return tool.uses_profile && name == profile_parameter().name ? &profile_parameter() : nullptr;
}

// Models often quote a number, a boolean or a list.
void unquote(Json& value, Type type) {
  if (type == Type::kText || type == Type::kScalar || !value.is_string()) return;
  if (auto parsed = parse_json(text_of(value)); parsed.ok()) value = *std::move(parsed);
}

bool has_type(Json& value, Type type) {
  switch (type) {
    case Type::kText:
      return value.is_string() && text_of(value).find('\0') == std::string_view::npos;
    case Type::kCount:
      if (value.is_number_float() && value >= 1 && value < 1e15 && value == value.get<int64_t>()) {
        value = value.get<std::uint64_t>();
      }
      return value.is_number_unsigned() && value != 0;
    case Type::kFlag:
      return value.is_boolean();
    case Type::kList:
      return value.is_array() && value.size() <= UINT16_MAX;
    case Type::kScalar:
      return !value.is_structured();
  }
  return false;
}

std::optional<std::string> find_fault(const Tool& tool, Json& arguments) {
  if (arguments.is_null()) arguments = Json::object();
  if (!arguments.is_object()) return "the arguments must be an object";

  for (auto& [name, value] : arguments.get_ref<Json::object_t&>()) {
    const Parameter* parameter = find_parameter(tool, name);
    if (parameter == nullptr) {
      std::vector<std::string> names;
      std::ranges::transform(tool.parameters, std::back_inserter(names), &Parameter::name);
      if (tool.uses_profile) names.push_back(profile_parameter().name);
      return fmt::format("{} is not an argument of {}; {}", config::quote(name), tool.name,
                         config::suggest(name, names));
    }
    unquote(value, parameter->type);
    if (!value.is_null() && !has_type(value, parameter->type)) {
      return fmt::format("{} must be {}", name,
                         kExpectations.at(static_cast<std::size_t>(parameter->type)));
    }
  }
  for (const Parameter& parameter : tool.parameters) {
    if (parameter.required && member(arguments, parameter.name).is_null()) {
      return fmt::format("{} needs the argument {}", tool.name, parameter.name);
    }
  }
  return std::nullopt;
}

Async<Envelope> list_profiles(Call& call) {
  Json profiles = Json::array();
  for (const Profile* profile : call.identity.profiles()) {
    profiles.push_back({{"name", profile->name},
                        {"database", profile->database},
                        {"is_default", profiles.empty()}});
  }
  Envelope envelope{.summary = fmt::format("{} profiles.", profiles.size()),
                    .result = {{"profiles", profiles}}};
  co_await call.service.sandboxes.list(call.identity, envelope);
  co_return envelope;
}

bool has_choice_of_profile(const Identity& identity) {
  return identity.profiles().size() > 1 || may_have_sandboxes(identity.config(), identity.policy());
}

}  // namespace

Tool list_profiles_tool() {
  return {.name = "list_profiles",
          .description = "List the databases that the other tools take as `profile`.",
          .run = list_profiles,
          .uses_profile = false};
}

std::vector<Tool> tools_for(const Identity& identity) {
  std::vector<Tool> tools = {run_sql_tool(),         get_results_tool(),   cancel_query_tool(),
                             describe_schema_tool(), explain_query_tool(), doctor_tool()};
  if (!identity.policy().exports.empty()) {
    tools.push_back(export_query_tool(identity.policy()));
  }
  if (identity.policy().access > Access::kReadOnly ||
      may_have_sandboxes(identity.config(), identity.policy())) {
    tools.push_back(run_write_tool());
  }
  if (has_choice_of_profile(identity)) tools.push_back(list_profiles_tool());
  sandboxes::add_tools(identity, tools);
  std::ranges::move(approved_tools(identity), std::back_inserter(tools));
  if (!identity.policy().free_sql) std::erase_if(tools, std::mem_fn(&Tool::takes_sql));
  return tools;
}

Json describe(const Tool& tool, const Identity& identity) {
  std::vector<Parameter> parameters = tool.parameters;
  if (tool.uses_profile && has_choice_of_profile(identity))
    parameters.push_back(profile_parameter());

  Json schema = {{"type", "object"}, {"properties", Json::object()}};
  for (const Parameter& parameter : parameters) {
    Json& property = schema["properties"][parameter.name];
    property["type"] = kSchemaTypes.at(static_cast<std::size_t>(parameter.type));
    if (parameter.schema.is_object()) property.update(parameter.schema);
    // Some clients refuse an array without it.
    if (parameter.type == Type::kList) property["items"] = Json::object();
    if (!parameter.description.empty()) property["description"] = parameter.description;
    if (parameter.required) schema["required"].push_back(parameter.name);
  }
  schema["additionalProperties"] = false;
  return {{"name", tool.name},
          {"description", tool.description},
          {"inputSchema", std::move(schema)},
          {"annotations", {{"readOnlyHint", tool.read_only}, {"openWorldHint", false}}}};
}

Async<Envelope> invoke(const Tool& tool, Call& call) {
  const Instant started = net::now();
  CallRecord record(tool, call);
  Envelope envelope;
  if (std::optional<Error> paused = record.check_pause()) {
    envelope = Envelope::failure(*std::move(paused));
  } else if (std::optional<std::string> fault = find_fault(tool, call.arguments)) {
    envelope = Envelope::failure(Error::of(Fault::kInvalidArgument, *std::move(fault)));
  } else {
    envelope = co_await sandboxes::run_with_sandboxes(tool, call);
  }
  if (envelope.evidence.empty()) {
    const std::string& id = call.identity.operation;
    envelope.evidence = brief_evidence(id, trace_id_of(id), milliseconds_of(net::now() - started));
  }
  record.finish(envelope);
  co_return envelope;
}

}  // namespace pgtether::mcp
