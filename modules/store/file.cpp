module;
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

module quantbin.store;

namespace quantbin {
namespace {

namespace fs = std::filesystem;
using detail::File;
using detail::message;

[[noreturn]] void fail(std::string_view action, const std::string& name, int code = errno) {
  throw IoError(message("cannot {} {}: {}", action, name, std::generic_category().message(code)));
}

std::string unique_name(const fs::path& folder) {
  std::random_device random;
  return folder / message(".quantbin-{}-{}.tmp", random(), random());
}

/// A new file in the folder. It has no name unless the file system insists on one, which is then put in `named`.
File create(const fs::path& folder, mode_t mode, const std::string& description, std::string& named) {
  int descriptor = ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  // A kernel that lacks O_TMPFILE takes it for an attempt to write to the folder.
  if (descriptor < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
    named = unique_name(folder);
    descriptor = ::open(named.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
  }
  if (descriptor < 0) fail("create", description);
  return {descriptor, description};
}

std::string resolve_output(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    throw IoError(message("cannot create {}: it exists, and is not a regular file", path));
  }
  fs::path target = fs::absolute(path, error);
  // `weakly_canonical` does not follow a link to a file that is yet to be made. A loop of links has an unknown status.
  for (std::error_code absent; !error && fs::status_known(status) && fs::is_symlink(target, absent);) {
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  if (!error) target = fs::weakly_canonical(target, error);
  if (error) fail("create", path, error.value());
  return target;
}

}  // namespace

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

File File::open(const std::string& path) {
  // Opening a pipe would otherwise wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) fail("open", path);
  File file(descriptor, path);
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) fail("open", path);
  if (!S_ISREG(status.st_mode)) throw IoError(message("cannot open {}: it is not a regular file", path));
  return file;
}

File File::scratch(const std::string& folder) {
  std::error_code error;
  const std::string place = folder.empty() ? fs::temp_directory_path(error).string() : folder;
  if (error) fail("find", "the system's temporary folder", error.value());
  std::string named;
  File file = create(place, 0600, "a scratch file in " + place, named);
  if (!named.empty()) ::unlink(named.c_str());
  return file;
}

File File::duplicate() const {
  const int other = ::fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
  if (other < 0) fail("open", name_);
  return {other, name_};
}

void File::read(std::uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("read", name_);
    detail::require_sound(count != 0, "it ends too soon");
    into = into.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

std::vector<std::byte> File::read(std::uint64_t offset, std::uint64_t size) const {
  std::vector<std::byte> bytes(size);
  read(offset, bytes);
  return bytes;
}

void File::append(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("write", name_);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void File::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("write", name_);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

void File::start_sync() const { ::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE); }

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail("read", name_);
  return static_cast<std::uint64_t>(status.st_size);
}

OutputFile::OutputFile(const std::string& path, Durability durability)
    : target_(resolve_output(path)),
      file_(create(fs::path(target_).parent_path(), 0666, path, temporary_)),
      durability_(durability) {}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::commit() {
  const fs::path folder = fs::path(target_).parent_path();
  if (struct stat old{}; ::stat(target_.c_str(), &old) == 0) ::fchmod(file_.descriptor(), old.st_mode & 0777U);
  if (durability_ == Durability::synced && ::fsync(file_.descriptor()) != 0) fail("write", file_.name());
  const std::string self = message("/proc/self/fd/{}", file_.descriptor());
  const auto link_as = [&](const std::string& name) {
    return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  // A link cannot replace a file; only a rename can.
  if (temporary_.empty() && !link_as(target_)) {
    temporary_ = unique_name(folder);
    if (!link_as(temporary_)) fail("create", file_.name());
  }
  if (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0) fail("create", file_.name());
  temporary_.clear();
  if (durability_ == Durability::cached) return;
  // The file is in place whether or not its folder can be synced.
  const File entry(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), folder.string());
  ::fsync(entry.descriptor());
}

}  // namespace quantbin
