// Whole files, and folders that remove themselves.
#pragma once

#include "support/error.hpp"

#include <fcntl.h>
#include <optional>
#include <sys/stat.h>
#include <unistd.h>

namespace ferry {

[[noreturn]] void fail_with_errno(int error, const std::string &what);
/// For a system call that has just failed.
[[noreturn]] void fail_system(const auto &...what) {
  const int error = errno;
  fail_with_errno(error, concat(what...));
}

class File : Immovable {
public:
  /// Takes over the result of open().
  explicit File(int descriptor) noexcept : descriptor_(descriptor) {}
  ~File() {
    if (*this)
      close(descriptor_);
  }

  explicit operator bool() const noexcept { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] std::string read_all() const;
  void write_all(std::string_view bytes) const;

private:
  const int descriptor_;
};

/// Empty if it cannot be opened, but it throws if that is for want of a descriptor or of memory.
std::string read_if_there(const std::string &path);
void write_file(const std::string &path, std::string_view bytes);

/// Throws, starting with `what`, unless that many more files could be opened now.
void require_descriptors(size_t count, std::string_view what);

/// The host's memory that can be had without swapping, if /proc says.
std::optional<uint64_t> available_memory_bytes();

/// A private folder of plain files, in $TMPDIR or /tmp.
class TemporaryFolder : Immovable {
public:
  TemporaryFolder();
  ~TemporaryFolder();

  [[nodiscard]] std::string path_of(std::string_view name) const { return concat(path_, "/", name); }

private:
  std::string path_;
};

} // namespace ferry
