// Named temporary files, which tests read and write without the library. Everything here throws if it fails.
#pragma once

#include "support/bytes.hpp"
#include "support/handles.hpp"
#include "support/scratch_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace ferry::test {

/// The result of a system call, unless that is negative.
template <class Result>
Result or_errno(Result result, const std::string &what) {
  if (result < 0)
    throw std::system_error(errno, std::generic_category(), what);
  return result;
}

inline Buffer wrap_file(ferry_ctx *ctx, int fd, uint64_t offset, uint64_t size, uint32_t flags = 0) {
  Buffer buffer;
  must(ferry_buffer_wrap_file(ctx, fd, offset, size, flags, buffer.out()));
  return buffer;
}

/// A file that is removed with this object. Its path has a space, and no symbolic link.
class TempFile {
public:
  explicit TempFile(const Bytes &contents = {})
      : path(std::filesystem::canonical(std::filesystem::temp_directory_path()) / "gpuferry file XXXXXX"),
        fd_(mkostemp(path.data(), O_CLOEXEC)) {
    write(0, contents);
  }
  ~TempFile() { unlink(path.c_str()); }

  [[nodiscard]] Descriptor open(int mode = O_RDWR) const {
    return Descriptor(::open(path.c_str(), mode | O_CLOEXEC));
  }

  /// Opens it again, for a buffer of those bytes.
  [[nodiscard]] Buffer wrap(ferry_ctx *ctx, uint64_t offset = 0, uint64_t count = FERRY_WHOLE,
                            int mode = O_RDWR) const {
    return wrap_file(ctx, open(mode), offset, count == FERRY_WHOLE ? size() - offset : count);
  }

  [[nodiscard]] uint64_t size() const { return or_errno(lseek(fd_, 0, SEEK_END), path); }
  /// What it gains is a hole, which takes no space.
  void resize(uint64_t bytes) const { or_errno(ftruncate(fd_, static_cast<off_t>(bytes)), path); }

  /// The result is shorter if the file ends first.
  [[nodiscard]] Bytes read(uint64_t offset = 0, uint64_t count = FERRY_WHOLE) const {
    Bytes bytes(count == FERRY_WHOLE ? size() - offset : count);
    bytes.resize(or_errno(pread(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset)), path));
    return bytes;
  }
  void write(uint64_t offset, const Bytes &bytes) const {
    for (size_t done = 0; done < bytes.size();)
      done +=
          or_errno(pwrite(fd_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done)), path);
  }

  std::string path;

private:
  Descriptor fd_;
};

} // namespace ferry::test
