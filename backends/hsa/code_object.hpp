// What an AMD code object, of version 3 or later, says about a kernel. comgr could read that too, but
// binaries must load without it.
#pragma once

#include "driver/kernel.hpp"

namespace ferry::hsa {

/// A part of the argument block that is not left zero.
struct Field {
  enum class Kind : uint8_t {
    value,
    memory,
    shared,
    // The rest are hidden.
    block_count,
    block_size,
    dimensions,
    shared_size,
    queue
  };
  Kind kind = Kind::value;
  uint8_t axis = 0;
  uint32_t offset = 0;
  uint32_t size = 0;
};

struct KernelInfo {
  std::string symbol; ///< Of its descriptor.
  std::string isa;    ///< Empty before version 4.
  std::vector<Field> fields;
  std::vector<driver::Parameter> parameters; ///< The fields that are not hidden.
  uint32_t argument_bytes = 0;
  uint32_t private_bytes = 0;    ///< For each thread.
  uint64_t shared_start = 0;     ///< Where dynamic shared memory starts, after the static.
  uint32_t shared_alignment = 1; ///< The strictest that a pointer to it needs.
  uint32_t max_block = 0;
  std::optional<std::array<uint32_t, 3>> required_block;
};

/// Throws FERRY_ERR_COMPILE, with only the reason, if it is damaged; FERRY_ERR_INVALID if it has no such
/// entry; and FERRY_ERR_UNSUPPORTED if the kernel takes something that we cannot give it.
KernelInfo read_kernel(std::string_view code, std::string_view entry);

} // namespace ferry::hsa
