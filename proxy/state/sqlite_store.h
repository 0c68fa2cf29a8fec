#pragma once

#include <memory>
#include <optional>
#include <string>

#include "proxy/state/sqlite.h"
#include "proxy/state/store.h"

namespace pgtether {

// Creates the file and its folders if need be, and checks its format.
absl::Status open_state_file(const std::string& path, std::optional<Sqlite>& file);

// Counters in a file, which processes on one machine may share. The first exchange creates the file
// and its folders.
std::unique_ptr<Store> make_sqlite_store(std::string path);

}  // namespace pgtether
