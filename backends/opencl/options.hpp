// A source's options as the one string that clBuildProgram takes.
#pragma once

#include "os/files.hpp"

#include <list>
#include <vector>

namespace ferry::opencl {

/// Platforms split the string at spaces, and do not agree on quotes. So while this lives, a folder of -I that
/// has either in its path goes by the name of an open descriptor.
class BuildOptions {
public:
  explicit BuildOptions(const std::vector<std::string> &options);

  [[nodiscard]] const std::string &text() const noexcept { return text_; }
  /// A compiler's log, with the folders' own names.
  [[nodiscard]] std::string in_users_paths(std::string log) const;

private:
  struct Folder {
    explicit Folder(std::string name);
    [[nodiscard]] std::string alias() const { return concat("/proc/self/fd/", file.descriptor()); }

    std::string path;
    File file;
  };

  std::list<Folder> folders_;
  std::string text_;
};

} // namespace ferry::opencl
