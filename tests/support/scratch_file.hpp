// Files that have no name in any folder, so that even a test that crashes leaves none behind.
#pragma once

#include "support/bytes.hpp"

#include <cerrno>
#include <cstdlib>
#include <fcntl.h>
#include <filesystem>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace ferry::test {

class Descriptor {
public:
  /// Takes the result of a call such as open(), and throws if that failed.
  explicit Descriptor(int number) : number_(number) {
    if (number < 0)
      throw std::system_error(errno, std::generic_category(), "cannot open a scratch file");
  }
  Descriptor(const Descriptor &) = delete;
  ~Descriptor() { close(number_); }

  operator int() const { return number_; }

private:
  const int number_;
};

class ScratchFile {
public:
  /// Part of the path that /proc, and so the library's messages, give for each of them.
  static constexpr const char *name = "ferry-scratch";

  /// One that is not `on_disk` is in memory, where a flush takes no time.
  explicit ScratchFile(bool on_disk) : file_(on_disk ? make_on_disk() : memfd_create(name, MFD_CLOEXEC)) {}

  /// Opens it anew. O_DIRECT is left out where the file system refuses it.
  [[nodiscard]] Descriptor open(int flags) const {
    const std::string path = "/proc/self/fd/" + std::to_string(file_);
    const int opened = ::open(path.c_str(), flags | O_CLOEXEC);
    return Descriptor(opened < 0 && errno == EINVAL ? ::open(path.c_str(), (flags & ~O_DIRECT) | O_CLOEXEC)
                                                    : opened);
  }

  [[nodiscard]] uint64_t size() const {
    struct stat facts {};
    require(fstat(file_, &facts) == 0, "measure");
    return facts.st_size;
  }

  void write(uint64_t offset, const Bytes &bytes) const {
    require(pwrite(file_, bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes),
            "write");
  }

  [[nodiscard]] Bytes read(uint64_t offset, size_t size) const {
    Bytes bytes(size);
    require(pread(file_, bytes.data(), size, static_cast<off_t>(offset)) == std::ssize(bytes), "read");
    return bytes;
  }

private:
  static int make_on_disk() {
    std::string path = std::filesystem::temp_directory_path() / (std::string(name) + "-XXXXXX");
    const int made = mkostemp(path.data(), O_CLOEXEC);
    if (made >= 0)
      unlink(path.c_str());
    return made;
  }

  static void require(bool done, const char *verb) {
    if (!done)
      throw std::runtime_error(std::string("cannot ") + verb + " a scratch file");
  }

  const Descriptor file_;
};

} // namespace ferry::test
