// A file in a folder. It is written under a hidden name, and renamed when it is whole and on disk.

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "proxy/mcp/exports/destination.h"
#include "proxy/net/descriptor.h"
#include "proxy/net/random.h"

namespace pgtether::mcp::exports {
namespace {

using net::Descriptor;

constexpr int kAsFolder = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
constexpr mode_t kFolderMode = 0750;
constexpr mode_t kFileMode = 0640;

class FolderFile final : public Destination {
 public:
  FolderFile(const ExportLink& link, const std::string& path)
      : root_(link.base),
        url_(link.url + path),
        path_(path),
        name_(path_.filename()),
        draft_(fmt::format(".{}.{}.partial", name_, absl::BytesToHexString(net::random_bytes(6)))) {
  }

  Failure open() override {
    folder_ = Descriptor(::open(root_.c_str(), kAsFolder));
    if (folder_.get() < 0) return failure("open the link's folder");
    for (const std::filesystem::path& step : path_.parent_path()) {
      if (Failure refusal = enter(step)) return refusal;
    }
    if (struct stat found{};
        fstatat(folder_.get(), name_.c_str(), &found, AT_SYMLINK_NOFOLLOW) == 0) {
      return already_exists(url_);
    }
    file_ = Descriptor(
        openat(folder_.get(), draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kFileMode));
    return file_.get() < 0 ? failure("create the file") : std::nullopt;
  }

  Failure write(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
      if (written < 0) return failure("write");
      bytes.remove_prefix(static_cast<std::size_t>(written));
    }
    // The disk starts now, so that fsync has little left to wait for.
    sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
    return std::nullopt;
  }

  Failure publish() override {
    if (fsync(file_.get()) != 0) return failure("write");
    if (!take_name()) return errno == EEXIST ? already_exists(url_) : failure("name the file");
    published_ = true;
    return fsync(folder_.get()) != 0 && errno != EINVAL ? failure("write") : std::nullopt;
  }

  void discard() override {
    if (file_.get() >= 0) unlinkat(folder_.get(), (published_ ? name_ : draft_).c_str(), 0);
  }

 private:
  // One step at a time and by descriptor, so that no symbolic link can lead out of the root.
  Failure enter(const std::string& step) {
    if (mkdirat(folder_.get(), step.c_str(), kFolderMode) == 0) {
      fsync(folder_.get());
    } else if (errno != EEXIST) {
      return failure("create a folder");
    }
    const int inner = openat(folder_.get(), step.c_str(), kAsFolder | O_NOFOLLOW);
    if (inner < 0 && (errno == ELOOP || errno == ENOTDIR)) {
      return Error::of(Fault::kInvalidArgument,
                       fmt::format("in path, \"{}\" is a file or a symbolic link", step));
    }
    if (inner < 0) return failure("open a folder");
    folder_ = Descriptor(inner);
    return std::nullopt;
  }

  bool take_name() {
    const int folder = folder_.get();
    if (renameat2(folder, draft_.c_str(), folder, name_.c_str(), RENAME_NOREPLACE) == 0)
      return true;
    // NFS has no such rename.
    if (errno != EINVAL || linkat(folder, draft_.c_str(), folder, name_.c_str(), 0) != 0) {
      return false;
    }
    unlinkat(folder, draft_.c_str(), 0);
    return true;
  }

  [[nodiscard]] Failure failure(std::string_view step) const {
    const std::string cause = std::generic_category().message(errno);
    return Error::of(Fault::kExportFailed, fmt::format("{}: cannot {}: {}", url_, step, cause));
  }

  std::string root_;
  std::string url_;
  std::filesystem::path path_;
  std::string name_;
  std::string draft_;
  Descriptor folder_;
  Descriptor file_;
  bool published_ = false;
};

}  // namespace

std::unique_ptr<Destination> folder_destination(const ExportLink& link, const std::string& path) {
  return std::make_unique<FolderFile>(link, path);
}

}  // namespace pgtether::mcp::exports
