#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace pgtether::observe {

// A file or named pipe that is only appended to. Several processes can share a file.
class AuditFile {
 public:
  static absl::StatusOr<AuditFile> open(const std::string& path);

  // How much it took. A pipe that is full takes nothing, and that is no error.
  absl::StatusOr<std::size_t> write(std::string_view bytes);
  // Waits until the disk has it all.
  void sync();

  [[nodiscard]] bool same_as(const AuditFile& other) const;

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  absl::StatusOr<std::size_t> put(std::string_view bytes);

  // Only for its descriptor, so nothing is buffered.
  std::unique_ptr<std::FILE, Close> file_;
  // It was found ending in mid-line, and the next record must not join that line.
  bool owes_newline_ = false;
};

}  // namespace pgtether::observe
