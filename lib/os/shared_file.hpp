// Files in memory that one process offers to its user's others. They have no name in any folder, so they go
// with the last process that has them, however it ends. Others reach them through /proc.
#pragma once

#include "os/files.hpp"

#include <array>

namespace ferry {

/// Where a file is on offer.
struct FileOffer {
  using Id = std::array<uint64_t, 2>;

  Id id;            ///< Random, since numbers of processes and descriptors are used again.
  uint64_t machine; ///< Differs after a reboot too.
  uint64_t pid_space;
  uint32_t user;
  uint32_t process;
  uint64_t descriptor;
};

class OfferedFile {
public:
  /// It holds zeros, and its size never changes.
  explicit OfferedFile(size_t size);

  [[nodiscard]] const FileOffer &offer() const noexcept { return offer_; }
  [[nodiscard]] const File &file() const noexcept { return file_; }
  /// From now on, the offer is stale.
  void withdraw() const noexcept;
  /// Once withdrawn: whether every TakenFile, or its process, has gone. With `wait`, blocks until then.
  bool unused(bool wait) const noexcept;

private:
  FileOffer offer_;
  const File file_;
};

class TakenFile {
public:
  /// Throws FERRY_ERR_INVALID, with the reason in terms of the ticket that carried the offer.
  TakenFile(const FileOffer &offer, size_t size);
  ~TakenFile();

  [[nodiscard]] const File &file() const noexcept { return file_; }

private:
  const File file_;
};

/// It outlasts the file's descriptor.
class SharedPages : Immovable {
public:
  SharedPages(const File &file, size_t size);
  ~SharedPages();

  [[nodiscard]] std::byte *bytes() const noexcept { return bytes_; }

private:
  std::byte *const bytes_;
  const size_t size_;
};

} // namespace ferry
