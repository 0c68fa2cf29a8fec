#include "config/sandbox_keys.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "config/load.h"
#include "config/shared_library.h"
#include "config/wording.h"

namespace pgtether::config {

void read_sandboxes(const Value& value, Config& config) {
  SandboxesDraft draft;
  if (value.kind == Value::Kind::kMap) {
    read_keys(value, sandbox_keys(), draft);
    if (!draft.profile_name) value.fail("needs profile, the name of the server to make them on");
  }
  const Value name = draft.profile_name.value_or(value);
  const auto target = std::ranges::find(config.profiles, name.text(), &Profile::name);
  if (target == config.profiles.end()) {
    name.reject("is not a profile; " + suggest(name.text(), profile_names(config)));
  }
  if (config.profiles.size() == 1) {
    name.reject(
        "is the only profile; sandboxes need one of their own, since its credentials can create "
        "roles and databases");
  }
  if (!libpq().fault().empty()) value.fail(libpq().fault());
  draft.target = *target;
  std::rotate(target, target + 1, config.profiles.end());
  config.sandboxes = std::make_shared<const Sandboxes>(std::move(static_cast<Sandboxes&>(draft)));
}

std::string format::ProgramFolder::read(const Value& value) {
  std::string folder = value.locate(value.text());
  for (const std::string program : {"pg_dump", "pg_restore"}) {
    if (access((std::filesystem::path(folder) / program).c_str(), X_OK) != 0) {
      value.fail(show_path(folder) + " holds no " + program);
    }
  }
  return folder;
}

}  // namespace pgtether::config
