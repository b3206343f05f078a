// How a GPU gets from OpenCL C to a function.
#pragma once

#include "common/opencl_prelude.hpp"
#include "driver/kernel.hpp"
#include "hsa/agent.hpp"

namespace ferry::hsa {

class Toolchain final : public driver::Toolchain {
public:
  /// `device` is its name, and must outlive this.
  Toolchain(const Api &api, const Agent &agent, const char *device) noexcept
      : api_(api), agent_(agent), device_(device) {}

  [[nodiscard]] driver::Language language() const noexcept override { return driver::Language::opencl; }
  [[nodiscard]] std::string_view prelude() const noexcept override { return driver::opencl_prelude; }
  std::string identity() override;
  driver::Binary compile(const driver::Source &source) override;
  std::unique_ptr<driver::Function> load(const driver::Binary &binary) override;

private:
  /// Such as "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-".
  [[nodiscard]] std::string isa() const;

  const Api &api_;
  const Agent &agent_;
  const char *device_;
};

} // namespace ferry::hsa
