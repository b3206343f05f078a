// One device of a cl_context, and its memory.
#pragma once

#include "driver/driver.hpp"
#include "opencl/pointers.hpp"

#include <optional>

namespace ferry::opencl {

struct Device {
  cl_platform_id platform;
  cl_device_id id;
  bool shares_host_memory;
  bool is_cpu;
  size_t sub_buffer_alignment;
};

template <class Object>
using Owned = std::unique_ptr<std::remove_pointer_t<Object>, cl_int (*)(Object)>;

class Session final : public driver::Session {
public:
  /// In a new cl_context, unless one is `adopted`.
  Session(const Api &api, const Device &device, const ferry_device_info &info, cl_context adopted = nullptr);

  driver::Memory allocate(size_t size) override;
  void free_device(const driver::Memory &memory) noexcept override;
  driver::Memory allocate_pinned(size_t size) override;
  void free_pinned(const driver::Memory &memory) noexcept override;
  std::optional<uint64_t> free_bytes() override;
  std::unique_ptr<driver::Queue> make_queue() override;
  std::unique_ptr<driver::Queue> adopt_queue(void *native) override;
  driver::ForeignMemory find_memory(void *native, size_t size, bool as_pointer) override;
  void retain(const driver::Memory &memory) override;
  [[nodiscard]] const std::byte *storage_of(void *object) const override;
  [[nodiscard]] driver::NativeContext native() const noexcept override { return {context(), device_.id}; }
  driver::Toolchain &toolchain() override { return *toolchain_; }

  [[nodiscard]] const Device &device() const noexcept { return device_; }
  [[nodiscard]] cl_context context() const noexcept { return context_.get(); }
  [[nodiscard]] Owned<cl_command_queue> make_command_queue(cl_command_queue_properties properties) const;
  [[nodiscard]] Owned<cl_mem> make_buffer(cl_mem_flags flags, size_t size) const;

  /// Whether it is in an adopted cl_mem whose flags restrict the host's reads, writes and mappings.
  [[nodiscard]] bool forbids_host(const driver::Address &address) const {
    return address.handle && any_forbids_host_.load(std::memory_order_relaxed) &&
           has_host_restrictions(static_cast<cl_mem>(address.handle));
  }

  /// For a pointer that find_memory() has accepted.
  [[nodiscard]] const PointerCalls &calls_for(const driver::Address &address) const {
    return pointers_->calls_for(pointer_of(address)); // NOLINT(bugprone-unchecked-optional-access)
  }

  void check(cl_int code, const auto &...call) const { opencl::check(code, call..., " on ", info().name); }

  /// For a command that has failed with that code.
  const Failure &lose(cl_int code) const {
    return health().lose(describe(code, "an OpenCL command failed").c_str());
  }

  const Api &cl;
  /// An unmap names its mapping only by address. With two mappings of the same bytes, PoCL may end the
  /// one that is still being made, and crash, so no unmap is queued during a map.
  mutable std::mutex mapping;
  /// How many buffers have been freed. Until it changes, equal handles are the same buffer.
  std::atomic<uint64_t> frees{0};

private:
  [[nodiscard]] bool has_host_restrictions(cl_mem buffer) const;
  void ask_for_huge_pages(cl_mem buffer, size_t size) noexcept;
  void check_allocation(cl_int code, const char *call, size_t size) const;

  const Device device_;
  Owned<cl_context> context_;
  std::atomic<bool> any_forbids_host_{false};
  std::mutex service_mutex_;
  Owned<cl_command_queue> service_;  // For the commands that allocating takes.
  std::optional<Pointers> pointers_; // Made under that mutex, for the first that is adopted.
  std::unique_ptr<driver::Toolchain> toolchain_;
};

std::unique_ptr<driver::Toolchain> make_toolchain(const Session &session);

} // namespace ferry::opencl
