#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <csignal>
#include <vector>

#include "config/reroute.h"

namespace pgtether::cli {

// Runs a command as if the shell had started it in this process's place.
//
// The command stays in our process group, so the terminal treats the two as one job and sends its
// own signals to both. Signals that someone sends to us alone are passed on.
class Child {
 public:
  // Create it before any thread starts or any file is opened. It blocks the signals that it passes
  // on, and notes which open files are the shell's and so also the command's.
  Child();

  // Fails with kNotFound if there is no such program.
  absl::Status start(const config::Command& command);

  // Until the command has ended. Returns its status as waitpid gives it.
  [[nodiscard]] int wait() const;

 private:
  [[nodiscard]] bool has_also_received(const siginfo_t& signal) const;

  sigset_t handled_;
  sigset_t inherited_mask_{};
  std::vector<int> inherited_files_;
  pid_t pid_ = 0;
};

// The exit status that tells our own parent how the command ended. May end this process.
int pass_on(int wait_status);

}  // namespace pgtether::cli
