#include "proxy/observe/audit_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace pgtether::observe {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

// As a crash or a full disk can leave it.
bool ends_in_mid_line(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::ifstream file(path);
  char last = '\n';
  file.seekg(-1, std::ios::end).get(last);
  return last != '\n';
}

}  // namespace

absl::StatusOr<AuditFile> AuditFile::open(const std::string& path) {
  constexpr int kFlags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK;
  AuditFile result;
  const int descriptor = ::open(path.c_str(), kFlags, S_IRUSR | S_IWUSR);
  if (descriptor >= 0) result.file_.reset(fdopen(descriptor, "a"));
  if (!result.file_) {
    return absl::UnavailableError(fmt::format("audit: cannot open {}: {}", path, last_error()));
  }
  result.owes_newline_ = ends_in_mid_line(path);
  return result;
}

absl::StatusOr<std::size_t> AuditFile::write(std::string_view bytes) {
  if (owes_newline_) {
    absl::StatusOr<std::size_t> taken = put("\n");
    if (taken.value_or(0) == 0) return taken;
    owes_newline_ = false;
  }
  return put(bytes);
}

absl::StatusOr<std::size_t> AuditFile::put(std::string_view bytes) {
  constexpr int kPatienceMs = 20;
  pollfd room{fileno(file_.get()), POLLOUT, 0};
  poll(&room, 1, kPatienceMs);
  const ssize_t taken = ::write(fileno(file_.get()), bytes.data(), bytes.size());
  if (taken >= 0) return static_cast<std::size_t>(taken);
  if (errno == EAGAIN || errno == EINTR) return 0;
  return absl::UnavailableError(last_error());
}

void AuditFile::sync() { fsync(fileno(file_.get())); }

bool AuditFile::same_as(const AuditFile& other) const {
  struct stat own{};
  struct stat others{};
  return fstat(fileno(file_.get()), &own) == 0 && fstat(fileno(other.file_.get()), &others) == 0 &&
         own.st_dev == others.st_dev && own.st_ino == others.st_ino;
}

}  // namespace pgtether::observe
