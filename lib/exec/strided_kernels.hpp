// Strided copies within one device, by the built-in kernels.
#pragma once

#include "array/layout.hpp"
#include "exec/built_in.hpp"

namespace ferry {

struct StridedKernels {
  /// The kernel that is faster than the general one for a simplified layout, if there is one.
  static std::optional<BuiltIn> special_for(const Layout &layout);

  driver::Function *general = nullptr; ///< `move` or `convert`. It takes any box that is cut from the layout.
  driver::Function *special = nullptr;

  explicit operator bool() const noexcept { return general != nullptr; }
  /// The part is simplified, and its two sides share no byte. Sets `started` once a kernel is queued.
  void launch(driver::Queue &queue, const driver::Address &dst, const driver::Address &src, const Part &part,
              bool &started) const;
};

} // namespace ferry
