#include "replacement.hpp"

#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <random>
#include <sys/stat.h>
#include <system_error>
#include <tuple>
#include <unistd.h>
#include <utility>

namespace ferry::python {
namespace {

int uninterrupted(const auto &call) {
  int result = call();
  while (result < 0 && errno == EINTR)
    result = call();
  return result;
}

[[noreturn]] void fail_step(const char *step) {
  throw std::system_error(errno, std::generic_category(), step);
}

/// Calls `create(name)` until it finds a name that is free. The name is short, whatever the final one's
/// length.
std::string under_new_name(const char *step, const auto &create) {
  for (std::random_device random;;) {
    std::string name = ".gpuferry-" + std::to_string(random()) + ".tmp";
    if (uninterrupted([&] { return create(name.c_str()); }) >= 0)
      return name;
    if (errno != EEXIST)
      fail_step(step);
  }
}

} // namespace

Replacement::Descriptor::~Descriptor() {
  if (number >= 0)
    close(number);
}

Replacement::Replacement(const std::string &folder, std::string name) : name_(std::move(name)) {
  const auto open_folder = [&](int access) {
    return folder_.number =
               uninterrupted([&] { return ::open(folder.c_str(), access | O_DIRECTORY | O_CLOEXEC); });
  };
  // A folder may be writable without being readable. It cannot be flushed then.
  if (open_folder(O_RDONLY) < 0 && (errno != EACCES || open_folder(O_PATH) < 0))
    fail_step("opening its folder");

  struct stat old {};
  const bool replaces = fstatat(folder_.number, name_.c_str(), &old, 0) == 0;
  const mode_t mode = replaces ? old.st_mode & 0777 : 0666;
  if (!create_unnamed(mode)) {
    temporary_name_ = under_new_name("creating a file in its folder", [&](const char *free_name) {
      return file_.number = openat(folder_.number, free_name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    });
  }
  if (!replaces)
    return;
  // Only root may give a file away, and some file systems have neither owners nor modes.
  if (fchown(file_.number, old.st_uid, old.st_gid) != 0)
    std::ignore = fchown(file_.number, static_cast<uid_t>(-1), old.st_gid);
  fchmod(file_.number, mode); // The umask may have taken bits away.
}

Replacement::~Replacement() {
  if (!temporary_name_.empty())
    unlinkat(folder_.number, temporary_name_.c_str(), 0);
}

bool Replacement::create_unnamed(unsigned mode) {
  file_.number =
      uninterrupted([&] { return openat(folder_.number, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode); });
  if (file_.number >= 0 && access(path_in_proc().c_str(), F_OK) != 0) // It could never be given a name.
    close(std::exchange(file_.number, -1));
  return file_.number >= 0;
}

std::string Replacement::path_in_proc() const { return "/proc/self/fd/" + std::to_string(file_.number); }

void Replacement::flush() const {
  if (uninterrupted([&] { return fsync(file_.number); }) != 0)
    fail_step("flushing it");
}

void Replacement::rename() {
  if (temporary_name_.empty()) {
    const auto link_as = [&, source = path_in_proc()](const char *name) {
      return linkat(AT_FDCWD, source.c_str(), folder_.number, name, AT_SYMLINK_FOLLOW);
    };
    if (link_as(name_.c_str()) == 0) // A link cannot replace a file, but there was none.
      return;
    temporary_name_ = under_new_name("naming it", link_as);
  }
  if (renameat(folder_.number, temporary_name_.c_str(), folder_.number, name_.c_str()) != 0)
    fail_step("renaming it");
  temporary_name_.clear();
}

void Replacement::flush_folder() const {
  // Those two errors mean that this folder cannot be flushed at all.
  if (uninterrupted([&] { return fsync(folder_.number); }) != 0 && errno != EINVAL && errno != EBADF)
    fail_step("the new file is in place, but may not outlast a crash: flushing its folder");
}

} // namespace ferry::python
