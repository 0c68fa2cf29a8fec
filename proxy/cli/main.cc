#include <cerrno>
#include <cstdio>
#include <exception>
#include <ios>

#include "proxy/cli/command_line.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/process.h"

int main(int argc, char** argv) {
  namespace cli = pgtether::cli;
  // Otherwise std::cin takes its input a byte at a time.
  std::ios::sync_with_stdio(false);
  try {
    const int status = cli::run(cli::take_arguments(argc, argv), cli::read_environment());
    // A report that a full disk has cut short must not pass for a whole one.
    const bool written = (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) || errno == EPIPE;
    if (written) return status;
    return cli::fail(absl::ErrnoToStatus(errno, "cannot write the output"), cli::kExitFailure);
  } catch (const std::exception& error) {
    return cli::fail(absl::InternalError(error.what()), cli::kExitFailure);
  }
}
