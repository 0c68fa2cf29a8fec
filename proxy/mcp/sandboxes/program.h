#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/mcp/sandboxes/errand.h"
#include "proxy/net/descriptor.h"

namespace pgtether::mcp::sandboxes {

// A file in the temporary folder that has no name, so that even a crash leaves nothing of it.
class ScratchFile {
 public:
  explicit ScratchFile(std::string_view contents = {});

  // For a program to read or write from the start.
  [[nodiscard]] int rewound() const;
  [[nodiscard]] Bytes size() const;
  [[nodiscard]] std::string read(Bytes most) const;
  // Calls `editor` with the file mapped into memory.
  void edit_in_place(const std::function<void(std::span<char>)>& editor) const;

 private:
  net::Descriptor file_;
};

// A program gets no descriptor, signal mask or variable of this process, other than the paths in
// which to find programs and libraries.
struct Program {
  static constexpr std::string_view kAttachmentPath = "/dev/fd/3";

  // What it said on stderr, if it failed. Running out of patience ends it.
  [[nodiscard]] std::optional<std::string> run(Side side, const Patience& patience) const;

  std::vector<std::string> arguments;
  // Each as NAME=value.
  std::vector<std::string> variables;
  const ScratchFile* input = nullptr;
  const ScratchFile* output = nullptr;
  const ScratchFile* attachment = nullptr;
  // The kernel ends it where a file would grow beyond this.
  Limit<Bytes> max_output;
};

}  // namespace pgtether::mcp::sandboxes
