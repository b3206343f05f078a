#include "os/host_memory.hpp"

#include "support/error.hpp"
#include "support/range.hpp"

#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

namespace ferry {
namespace {

/// From here up a block is a mapping of its own, which goes back to the system when it is freed.
constexpr size_t least_mapping = MiB;
constexpr size_t small_alignment = 256;

void *map_pages(size_t size) noexcept {
  void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return nullptr;
  madvise(pages, size, MADV_HUGEPAGE);
  return pages;
}

} // namespace

uint64_t physical_memory_bytes() noexcept {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
}

std::byte *allocate_host_memory(size_t size) {
  void *memory = nullptr;
  if (size >= least_mapping)
    memory = map_pages(size);
  else if (posix_memalign(&memory, small_alignment, size) != 0)
    memory = nullptr;
  if (!memory)
    fail(FERRY_ERR_OUT_OF_MEMORY, "the system refused ", size, " bytes of host memory");
  return static_cast<std::byte *>(memory);
}

void free_host_memory(std::byte *memory, size_t size) noexcept {
  if (size >= least_mapping)
    munmap(memory, size);
  else
    std::free(memory);
}

void advise_huge_pages(std::byte *memory, size_t size) noexcept {
  const size_t skipped = -reinterpret_cast<uintptr_t>(memory) % static_cast<size_t>(getpagesize());
  if (size > skipped)
    madvise(memory + skipped, size - skipped, MADV_HUGEPAGE);
}

} // namespace ferry
