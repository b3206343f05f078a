// A new file that takes the place of an old one in one step, or leaves no trace. It needs no GIL.
#pragma once

#include <string>

namespace ferry::python {

/// Its members throw std::system_error.
class Replacement {
public:
  /// Makes an empty file in `folder`, with the mode of the file `name` if there is one. Where the file system
  /// allows, it has no name yet, so that even a kill leaves nothing behind.
  Replacement(const std::string &folder, std::string name);
  Replacement(const Replacement &) = delete;
  Replacement &operator=(const Replacement &) = delete;
  ~Replacement();

  [[nodiscard]] int descriptor() const noexcept { return file_.number; }

  /// The three last steps, in their order.
  void flush() const;
  void rename();
  void flush_folder() const;

private:
  struct Descriptor {
    int number = -1;
    Descriptor() = default;
    Descriptor(const Descriptor &) = delete;
    Descriptor &operator=(const Descriptor &) = delete;
    ~Descriptor();
  };

  bool create_unnamed(unsigned mode);
  [[nodiscard]] std::string path_in_proc() const;

  Descriptor folder_, file_;
  std::string name_;
  std::string temporary_name_; // Empty while the file has none.
};

} // namespace ferry::python
