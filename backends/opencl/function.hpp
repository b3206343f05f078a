// A cl_kernel, and its arguments.
#pragma once

#include "opencl/session.hpp"

namespace ferry::opencl {

/// Asks the platform. For a binary it may know no more than how many parameters there are.
driver::Signature signature_of(const Session &session, cl_kernel kernel);

class Function final : public driver::Function {
public:
  /// `known` is the signature from when it was compiled, if there is one.
  Function(const Session &session, Owned<cl_program> program, Owned<cl_kernel> kernel,
           const driver::Signature &known);

  bool takes_value(size_t parameter, size_t size) override;

  /// Sets the arguments, and keeps other threads from changing them until the launch is enqueued.
  class Call {
  public:
    Call(Function &function, std::span<const driver::Argument> arguments, size_t shared_bytes);
    [[nodiscard]] cl_kernel kernel() const noexcept { return function_.kernel_.get(); }

  private:
    struct SubBuffer {
      driver::Address start;
      Owned<cl_mem> object;
    };

    cl_mem object_for(const driver::Argument &argument, std::span<const driver::Argument> all);

    Function &function_;
    std::vector<SubBuffer> sub_buffers_; // The queue keeps them for as long as it needs them.
    const std::lock_guard<std::mutex> lock_;
  };

private:
  /// What a parameter was last set to.
  struct Setting {
    std::array<std::byte, 32> bytes{};
    size_t size = 0; ///< 0 if it has to be set again.
  };

  void find_limits();
  void set(cl_uint index, size_t size, const void *value, bool lasts);
  void set_pointer(cl_uint index, const driver::Address &address);

  const Session &session_;
  const Owned<cl_program> program_;
  const Owned<cl_kernel> kernel_;
  std::mutex mutex_;
  std::vector<Setting> settings_;
  uint64_t frees_seen_ = 0;
  std::vector<std::atomic<size_t>> sizes_taken_; // The last that takes_value() found for each parameter.
};

} // namespace ferry::opencl
