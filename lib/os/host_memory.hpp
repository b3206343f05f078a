// Host memory for buffers and staging.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferry {

uint64_t physical_memory_bytes() noexcept;

/// Aligned to 256 bytes at least; large blocks get huge pages where the system allows.
/// Throws FERRY_ERR_OUT_OF_MEMORY.
std::byte *allocate_host_memory(size_t size);
void free_host_memory(std::byte *memory, size_t size) noexcept;

/// For memory of someone else's that has not been touched yet.
void advise_huge_pages(std::byte *memory, size_t size) noexcept;

} // namespace ferry
