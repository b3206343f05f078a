// NVRTC, which turns CUDA C++ into code for one device.
#pragma once

#include "driver/kernel.hpp"

namespace ferry::cuda {

/// As the functions of the same names in driver::Toolchain.
class Compiler {
public:
  virtual ~Compiler() = default;
  [[nodiscard]] virtual std::string identity() const = 0;
  [[nodiscard]] virtual driver::Binary compile(const driver::Source &source) const = 0;
};

/// The newest NVRTC whose code a driver of that version (such as 12040) loads on a device of that
/// architecture (such as 86). Throws FERRY_ERR_UNSUPPORTED if none is installed.
std::unique_ptr<Compiler> find_compiler(int driver_version, int architecture);

} // namespace ferry::cuda
