#include "proxy/cli/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>

#include "config/wording.h"
#include "proxy/cli/process.h"

namespace pgtether::cli {
namespace {

std::vector<int> open_files() {
  std::vector<int> files;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/fd")) {
    files.push_back(std::stoi(entry.path().filename()));
  }
  // One of them was the listing's own.
  std::erase_if(files, [](int file) { return fcntl(file, F_GETFD) == -1; });
  return files;
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

// Takes the default action of a signal that is otherwise blocked.
void act_on(int number) {
  const sigset_t signal = signal_set({number});
  raise(number);
  pthread_sigmask(SIG_UNBLOCK, &signal, nullptr);
  pthread_sigmask(SIG_BLOCK, &signal, nullptr);
}

bool has_terminal() {
  const int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
  if (terminal != -1) close(terminal);
  return terminal != -1;
}

// A shell takes its terminal back only when the process that it started has stopped.
void stop_as_well(int stop_signal) {
  if (has_terminal()) act_on(stop_signal == SIGSTOP ? SIGTSTP : stop_signal);
}

}  // namespace

Child::Child()
    : handled_(signal_set({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH,
                           SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGCHLD})),
      inherited_files_(open_files()) {
  // SIGPIPE is blocked, because the command would inherit its being ignored.
  sigset_t blocked = handled_;
  sigaddset(&blocked, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &blocked, &inherited_mask_);
  // If our parent ignored SIGCHLD, there would be no status to wait for.
  std::signal(SIGCHLD, SIG_DFL);
}

absl::Status Child::start(const config::Command& command) {
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> variables;
  variables.reserve(command.environment.size());
  for (const auto& [name, value] : command.environment) {
    variables.push_back(fmt::format("{}={}", name, value));
  }

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  posix_spawnattr_setsigmask(&attributes, &inherited_mask_);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int file : open_files()) {
    if (std::ranges::count(inherited_files_, file) == 0) {
      posix_spawn_file_actions_addclose(&actions, file);
    }
  }
  const int error = posix_spawnp(&pid_, arguments.front().c_str(), &actions, &attributes,
                                 c_strings(arguments).data(), c_strings(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);

  if (error == 0) return absl::OkStatus();
  return {error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kUnknown,
          fmt::format("cannot run {}: {}", config::show_path(arguments.front()),
                      std::generic_category().message(error))};
}

int Child::wait() const {
  while (true) {
    siginfo_t signal{};
    if (sigwaitinfo(&handled_, &signal) == -1) continue;
    if (signal.si_signo != SIGCHLD) {
      if (!has_also_received(signal)) kill(pid_, signal.si_signo);
      continue;
    }
    int status = 0;
    if (waitpid(pid_, &status, WNOHANG | WUNTRACED) != pid_) continue;
    if (!WIFSTOPPED(status)) return status;
    stop_as_well(WSTOPSIG(status));
  }
}

bool Child::has_also_received(const siginfo_t& signal) const {
  if (!sent_by_kernel(signal)) return signal.si_pid == pid_;
  // A terminal signals its whole foreground group, but a hang-up goes to the session's leader
  // alone.
  const bool is_hang_up = signal.si_signo == SIGHUP || signal.si_signo == SIGCONT;
  return !is_hang_up || getsid(0) != getpid();
}

int pass_on(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  // After Ctrl-C, a shell leaves its loop or script only if its child died of the signal.
  if (WTERMSIG(wait_status) == SIGINT) act_on(SIGINT);
  return 128 + WTERMSIG(wait_status);
}

}  // namespace pgtether::cli
