// The kernels that programs launch. Launch, in program.hpp, says what they do.
#pragma once

#include "model/program.hpp"

namespace ferry::test::model {

/// One for all launches, since some drivers compile a kernel again for each size of block.
constexpr uint32_t block_size = 16;

constexpr size_t element_size(Code code) { return code == Code::words ? 4 : 1; }

/// What the kernels mix into element `index`, of which they keep the low bytes.
constexpr uint32_t salt(uint32_t seed, size_t index) {
  const uint32_t product = (seed + static_cast<uint32_t>(index)) * 2654435761U;
  return product ^ (product >> 16);
}

/// Calls ferry_kernel_make().
ferry_status make_kernel(ferry_ctx *context, Code code, ferry_kernel **out);

/// Calls ferry_kernel_launch(). `memory` stands for the operation's arguments.
ferry_status launch(ferry_kernel *kernel, Code code, const Launch &op, std::vector<ferry_arg> memory,
                    ferry_stream *stream);

} // namespace ferry::test::model
