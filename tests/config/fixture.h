#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

#include "config/load.h"

namespace pgtether::config {

// Loads a configuration from `sources` and, if its text is given, from a file in a fresh folder.
class LoadTest : public testing::Test {
 protected:
  LoadTest() {
    std::string name = std::filesystem::temp_directory_path() / "pgtether-XXXXXX";
    folder = mkdtemp(name.data());
  }
  ~LoadTest() override { std::filesystem::remove_all(folder); }

  std::string write(const std::string& name, const std::string& content) {
    std::ofstream(folder / name, std::ios::binary) << content;
    return folder / name;
  }

  Config config_of(const std::string& yaml = "") {
    auto loaded = try_load(yaml);
    if (!loaded.ok()) throw std::runtime_error(std::string(loaded.status().message()));
    return *std::move(loaded);
  }

  // Without the folder's name.
  std::string error_of(const std::string& yaml = "") {
    const auto loaded = try_load(yaml);
    if (loaded.ok()) return "(no error)";
    const std::string message(loaded.status().message());
    return message.starts_with(folder.native()) ? message.substr(folder.native().size() + 1)
                                                : message;
  }

  // For the default policy with just this line.
  Policy policy_of(const std::string& line) {
    return *config_of(kDefaultPolicy + line).policies.at("default");
  }
  std::string policy_error_of(const std::string& line) { return error_of(kDefaultPolicy + line); }

  std::filesystem::path folder;
  Sources sources;

 private:
  static constexpr const char* kDefaultPolicy = "policies:\n  default:\n    ";

  absl::StatusOr<Config> try_load(const std::string& yaml) {
    if (!yaml.empty()) sources.file = write("a.yaml", yaml);
    return load(sources);
  }
};

}  // namespace pgtether::config
