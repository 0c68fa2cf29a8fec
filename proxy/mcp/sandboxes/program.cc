#include "proxy/mcp/sandboxes/program.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <thread>
#include <utility>

namespace pgtether::mcp::sandboxes {
namespace {

[[noreturn]] void fail_to(std::string_view deed, int error) {
  throw Failure(Side::kTarget, Fault::kCommandFailed,
                fmt::format("cannot {}: {}", deed, std::generic_category().message(error)));
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

pid_t spawn(const Program& program, const ScratchFile& complaints) {
  std::vector<std::string> arguments = program.arguments;
  std::vector<std::string> variables = program.variables;
  for (const char* name : {"PATH", "LD_LIBRARY_PATH"}) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment.
    if (const char* value = getenv(name)) variables.push_back(fmt::format("{}={}", name, value));
  }

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int next = 0;
  for (const ScratchFile* file : {program.input, program.output, &complaints, program.attachment}) {
    if (file != nullptr) {
      posix_spawn_file_actions_adddup2(&actions, file->rewound(), next++);
    } else {
      posix_spawn_file_actions_addopen(&actions, next++, "/dev/null", O_RDWR, 0);
    }
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, next);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  // In a group of its own, so that a wrapper script's children end with it.
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);

  pid_t pid = 0;
  const int error = posix_spawnp(&pid, arguments.front().c_str(), &actions, &attributes,
                                 pointers_to(arguments).data(), pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error == ENOENT) {
    Error missing =
        Error::of(Fault::kCommandFailed,
                  fmt::format("{} is not installed where pgtether runs", arguments.front()));
    missing.hint =
        "Ask the user to install PostgreSQL's client programs there, or to name their folder in "
        "sandboxes.programs. The container image does not have them.";
    throw Failure(Side::kTarget, std::move(missing));
  }
  if (error != 0) fail_to("run " + arguments.front(), error);
  return pid;
}

// Ends the process if it is still running.
class Process {
 public:
  explicit Process(pid_t pid) : pid_(pid) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  // On SIGTERM these programs cancel their statement, which frees its locks.
  ~Process() {
    if (status_) return;
    kill(-pid_, SIGTERM);
    const Instant deadline = net::now() + std::chrono::seconds(1);
    while (!glance()) {
      if (net::now() > deadline) kill(-pid_, SIGKILL);
    }
  }

  void limit_files(Bytes size) const {
    const rlimit files{size.value, size.value};
    const rlimit no_core{0, 0};
    prlimit(pid_, RLIMIT_CORE, &no_core, nullptr);
    prlimit(pid_, RLIMIT_FSIZE, &files, nullptr);
  }

  // Its wait status, or else nothing after a short wait.
  std::optional<int> glance() {
    int status = -1;
    if (waitpid(pid_, &status, WNOHANG) != 0) return status_ = status;
    std::this_thread::sleep_for(Patience::kGlance);
    return std::nullopt;
  }

 private:
  pid_t pid_;
  std::optional<int> status_;
};

}  // namespace

ScratchFile::ScratchFile(std::string_view contents) {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "pgtether-XXXXXX";
  if (error) fail_to("find a temporary folder", error.value());
  file_ = net::Descriptor(mkostemp(path.data(), O_CLOEXEC));
  if (file_.get() < 0) fail_to("make a temporary file", errno);
  unlink(path.c_str());
  if (write(file_.get(), contents.data(), contents.size()) != std::ssize(contents)) {
    fail_to("write a temporary file", ENOSPC);
  }
}

int ScratchFile::rewound() const {
  lseek(file_.get(), 0, SEEK_SET);
  return file_.get();
}

Bytes ScratchFile::size() const {
  struct stat facts = {};
  fstat(file_.get(), &facts);
  return {static_cast<std::uint64_t>(facts.st_size)};
}

std::string ScratchFile::read(Bytes most) const {
  std::string text(std::min(size(), most).value, '\0');
  if (pread(file_.get(), text.data(), text.size(), 0) != std::ssize(text)) {
    fail_to("read a temporary file", EIO);
  }
  return text;
}

void ScratchFile::edit_in_place(const std::function<void(std::span<char>)>& editor) const {
  const std::size_t length = size().value;
  if (length == 0) return;
  void* const address = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (address == MAP_FAILED) fail_to("map a temporary file", errno);
  const absl::Cleanup unmap = [&] { munmap(address, length); };
  editor({static_cast<char*>(address), length});
}

std::optional<std::string> Program::run(Side side, const Patience& patience) const {
  const std::string name = std::filesystem::path(arguments.front()).filename();
  const ScratchFile complaints;
  Process process(spawn(*this, complaints));
  if (max_output) process.limit_files(*max_output);

  std::optional<int> status;
  while (!(status = process.glance())) patience.check(side, name);
  if (*status == 0) return std::nullopt;
  const std::string said = complaints.read(megabytes(1));
  return said.empty() ? fmt::format("{} ended with wait status {}", name, *status) : said;
}

}  // namespace pgtether::mcp::sandboxes
