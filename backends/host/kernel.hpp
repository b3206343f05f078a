// A kernel that is the host's own code.
#pragma once

#include "compiler/host_source.hpp"
#include "driver/kernel.hpp"

namespace ferry {

class HostKernel final : public driver::Function {
public:
  /// Loads a shared object that was compiled with host_source::runner().
  explicit HostKernel(std::string_view image);

  /// Runs it on all cores, and returns when it has finished. `values` says where each argument's is.
  void run(const driver::Grid &grid, const void *const *values) const;

private:
  const std::unique_ptr<void, int (*)(void *)> library_;
  const host_source::Module *module_;
};

} // namespace ferry
