// Strided copies within one device, by the built-in kernels.
#pragma once

#include "array/layout.hpp"
#include "exec/built_in.hpp"

namespace ferry {

class StridedKernels {
public:
  /// None: it converts to false.
  StridedKernels() = default;
  /// Those for a simplified layout, and for any box that is cut from it, if the device can run them.
  StridedKernels(Context &context, const Layout &layout);

  explicit operator bool() const noexcept { return general_ != nullptr; }
  /// The part is simplified, and its two sides share no byte. Sets `started` once a kernel is queued.
  void launch(driver::Queue &queue, const driver::Address &dst, const driver::Address &src, const Part &part,
              bool &started) const;

private:
  driver::Function *general_ = nullptr;
  driver::Function *special_ = nullptr; // Faster, for transposes or for the common conversions.
};

} // namespace ferry
