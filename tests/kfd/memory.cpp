#include "memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace kfd {

void give_up(const char *why, uint64_t value) {
  std::fprintf(stderr, "mock of /dev/kfd: %s (%#" PRIx64 ")\n", why, value);
  std::abort();
}

void PageTable::share(uint64_t address, uint64_t size) {
  uint64_t end = address + size;
  for (auto next = shared_.upper_bound(end); next != shared_.begin() && std::prev(next)->second >= address;) {
    const auto touching = std::prev(next);
    address = std::min(address, touching->first);
    end = std::max(end, touching->second);
    shared_.erase(touching);
  }
  shared_[address] = end;
}

uint64_t PageTable::shared_from(uint64_t address) const {
  const auto next = shared_.upper_bound(address);
  return next == shared_.begin() ? 0 : std::max(std::prev(next)->second, address) - address;
}

std::span<std::byte> PageTable::translate(uint64_t address) const {
  if (const auto next = buffers_.upper_bound(address); next != buffers_.begin()) {
    const auto &[start, bytes] = *std::prev(next);
    if (address - start < bytes.size())
      return bytes.subspan(address - start);
  }
  if (const uint64_t size = shared_from(address); size != 0)
    return {reinterpret_cast<std::byte *>(address), size};
  throw MemoryFault{address};
}

void PageTable::copy(uint64_t dst, uint64_t src, uint64_t size) const {
  for (uint64_t done = 0; done < size;) {
    const std::span<std::byte> from = translate(src + done), to = translate(dst + done);
    const uint64_t piece = std::min({from.size(), to.size(), size - done});
    std::memmove(to.data(), from.data(), piece);
    done += piece;
  }
}

void PageTable::fill(uint64_t dst, uint32_t word, uint64_t size) const {
  for (uint64_t done = 0; done < size;) {
    const uint64_t piece = std::min(translate(dst + done).size(), size - done);
    std::fill_n(at<uint32_t>(dst + done), piece / sizeof word, word);
    done += piece;
  }
}

Store::Store() : file_(memfd_create("kfd", MFD_CLOEXEC)) {
  constexpr off_t never_reached = off_t{1} << 46; // Offsets are not used twice.
  if (ftruncate(file_, never_reached) != 0)
    give_up("cannot make the file for GPU memory", errno);
  reserved_ = map(0, reserved_bytes);
}

int Store::open() const { return fcntl(file_, F_DUPFD_CLOEXEC, 0); }

Store::Block Store::allocate(uint64_t size) {
  constexpr uint64_t page = 4096;
  const Block block{end_, {map(end_, size), size}};
  end_ += (size + page - 1) / page * page;
  return block;
}

void Store::free(const Block &block) const {
  munmap(block.bytes.data(), block.bytes.size());
  fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(block.offset),
            static_cast<off_t>(block.bytes.size()));
}

std::byte *Store::map(uint64_t offset, uint64_t size) const {
  void *bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_, static_cast<off_t>(offset));
  if (bytes == MAP_FAILED)
    give_up("cannot map GPU memory", errno);
  return static_cast<std::byte *>(bytes);
}

} // namespace kfd
