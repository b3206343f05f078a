// Buffer objects, and the page table through which each GPU finds them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

namespace kfd {

/// Thrown where a GPU uses an address that is not in its page table.
struct MemoryFault {
  uint64_t address;
};

class PageTable {
public:
  void map(uint64_t address, std::span<std::byte> bytes) { buffers_[address] = bytes; }
  void unmap(uint64_t address) { buffers_.erase(address); }

  /// Shared virtual memory (SVM): the GPU may use these addresses of the process as they are.
  void share(uint64_t address, uint64_t size);
  /// How many bytes from `address` on are shared.
  [[nodiscard]] uint64_t shared_from(uint64_t address) const;

  /// The bytes from `address` to the end of its mapping.
  [[nodiscard]] std::span<std::byte> translate(uint64_t address) const;
  template <class Value>
  [[nodiscard]] Value *at(uint64_t address) const {
    return reinterpret_cast<Value *>(translate(address).data());
  }

  void copy(uint64_t dst, uint64_t src, uint64_t size) const;
  void fill(uint64_t dst, uint32_t word, uint64_t size) const;

private:
  std::map<uint64_t, std::span<std::byte>> buffers_;
  std::map<uint64_t, uint64_t> shared_; // From start to end. No two touch.
};

/// The sparse file that holds all memory but the application's own. Every device file is a descriptor of
/// it, so that ROCr's mmap() of a buffer's offset needs no help.
class Store {
public:
  /// Doorbells and the page of events lie below this offset.
  static constexpr uint64_t reserved_bytes = 1 << 20;

  struct Block {
    uint64_t offset;
    std::span<std::byte> bytes;
  };

  Store();

  [[nodiscard]] int open() const;
  [[nodiscard]] std::byte *reserved() const { return reserved_; }
  Block allocate(uint64_t size);
  void free(const Block &block) const;

private:
  [[nodiscard]] std::byte *map(uint64_t offset, uint64_t size) const;

  int file_;
  std::byte *reserved_ = nullptr;
  uint64_t end_ = reserved_bytes;
};

/// For what the mock cannot do, or was not built to expect.
[[noreturn]] void give_up(const char *why, uint64_t value);

} // namespace kfd
