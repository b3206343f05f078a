// A kernel that is loaded on a GPU, and what a launch of it gives the hardware.
#pragma once

#include "driver/driver.hpp"
#include "hsa/agent.hpp"
#include "hsa/code_object.hpp"

namespace ferry::hsa {

class Function final : public driver::Function {
public:
  /// Throws as read_kernel() does, and likewise if ROCr refuses the code.
  Function(const Api &api, const Agent &agent, const driver::Binary &binary);

  [[nodiscard]] size_t argument_bytes() const noexcept { return info_.argument_bytes; }
  void write_arguments(std::byte *block, const driver::Grid &grid,
                       std::span<const driver::Argument> arguments, const hsa_queue_t *queue) const noexcept;
  /// It has no header, argument block or signal.
  [[nodiscard]] hsa_kernel_dispatch_packet_t packet(const driver::Grid &grid) const noexcept;

private:
  template <class Handle>
  struct Owned {
    ~Owned() {
      if (handle.handle != 0)
        destroy(handle);
    }
    hsa_status_t (*const destroy)(Handle);
    Handle handle{};
  };

  void describe(const Agent &agent);
  void load(const Api &api, const Agent &agent);
  /// Where that pointer's shared memory starts. As in OpenCL, each has the launch's size to itself.
  [[nodiscard]] uint64_t shared_offset(const driver::Grid &grid, uint64_t pointer) const noexcept;

  // ROCr needs the code to outlive the reader, and the reader the executable.
  const std::string code_;
  const KernelInfo info_;
  Owned<hsa_code_object_reader_t> reader_;
  Owned<hsa_executable_t> executable_;
  uint64_t descriptor_ = 0;
  uint64_t shared_pieces_ = 1; // HIP has one with no parameter for it.
};

} // namespace ferry::hsa
