// Files that are open as buffers. gpuferry/_files.py opens them.
#pragma once

#include "library.hpp"

namespace ferry::python {

/// Lets the exit hook find the work that is queued on a writable file, even after its last array has gone.
/// It can be dropped without the GIL.
class File {
public:
  File(BufferHandle whole, std::string path);
  File(const File &) = delete;
  File &operator=(const File &) = delete;
  ~File();

  /// As the program gave it, in the file system's encoding.
  [[nodiscard]] const std::string &path() const noexcept { return path_; }
  /// An event that follows the work queued on the file; null if it is idle.
  [[nodiscard]] EventHandle unfinished_work() const noexcept;

private:
  BufferHandle whole_;
  std::string path_;
};

} // namespace ferry::python
