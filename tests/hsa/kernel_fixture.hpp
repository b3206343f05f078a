// What the tests of kernels on the posing GPU share. It executes nothing, so they judge what it is given.
#pragma once

#include "comgr_layer.h"
#include "fixture.hpp"
#include "hsa_runtime/packets.hpp"

#include <cstring>

using hsa_layer::Launch;
using GpuKernel = Handle<ferry_kernel, ferry_kernel_release>;
using Options = std::vector<const char *>;

inline ferry_comgr_control &comgr() {
  static ferry_comgr_control control{};
  std::array<char, 32> address{};
  std::snprintf(address.data(), address.size(), "%p", static_cast<void *>(&control));
  setenv("FERRY_COMGR_CONTROL", address.data(), 0);
  return control;
}

/// The entry is "k" unless it is named.
inline ferry_status try_make(ferry_ctx *ctx, uint64_t kind, const std::string &data, Options options = {},
                             const char *entry = "k", ferry_kernel **out = nullptr) {
  options.push_back(nullptr);
  const ferry_kernel_source source{sizeof source, kind, data.data(), data.size(), entry, options.data()};
  GpuKernel unwanted;
  return ferry_kernel_make(ctx, &source, out ? out : unwanted.out());
}

inline GpuKernel make(ferry_ctx *ctx, uint64_t kind, const std::string &data, const Options &options = {}) {
  GpuKernel kernel;
  must(try_make(ctx, kind, data, options, "k", kernel.out()));
  return kernel;
}

inline std::string last_code() {
  std::string code;
  ferry_hsa_get_last_code(code);
  return code;
}

inline std::string code_object(ferry_ctx *ctx, const std::string &text, const Options &options = {}) {
  make(ctx, FERRY_SOURCE_NATIVE, text, options);
  return last_code();
}

inline const std::string add1_text = R"(
FERRY_KERNEL void k(FERRY_GLOBAL int32_t *dst, FERRY_GLOBAL const int32_t *src) {
  dst[ferry_global_id(0)] = src[ferry_global_id(0)] + 1;
})";
inline const ferry_grid one_block = ferry_grid_for(64, 64);

inline ferry_status try_launch(ferry_kernel *kernel, const ferry_grid &grid,
                               const std::vector<ferry_arg> &args, ferry_stream *stream) {
  return ferry_kernel_launch(kernel, &grid, args.empty() ? nullptr : args.data(), args.size(), stream);
}

/// A rig on the GPU with a kernel that has an output and an input.
struct Adder : Loaded {
  Adder() : Loaded("hsa:0") {}
  [[nodiscard]] ferry_status add() const {
    return try_launch(kernel, one_block, {ferry_arg_out(spare), ferry_arg_in(buffer)}, stream);
  }
  GpuKernel kernel = make(ctx, FERRY_SOURCE_PORTABLE, add1_text);
};

inline std::vector<Launch> take_launches() {
  std::vector<Launch> launches;
  ferry_hsa_take_launches(launches);
  return launches;
}

inline Launch only_launch() {
  const std::vector<Launch> launches = take_launches();
  REQUIRE(launches.size() == 1);
  return launches.front();
}

inline bool kernels_running(uint64_t count) {
  return eventually([count] { return stats().kernels == count; });
}

/// The bytes of an argument, from where the metadata says that it is.
inline std::string argument_at(const Launch &launch, size_t index) {
  const auto &argument = launch.kernel.arguments.at(index);
  return launch.arguments.substr(argument.number(".offset"), argument.number(".size"));
}

inline uint64_t number_at(const Launch &launch, size_t index) {
  const std::string bytes = argument_at(launch, index);
  uint64_t number = 0;
  REQUIRE(bytes.size() <= sizeof number);
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

/// The memory that the GPU finds through a pointer argument.
inline uint8_t *memory_at(const Launch &launch, size_t index) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void *host = ferry_hsa_host_address(reinterpret_cast<void *>(number_at(launch, index)));
  REQUIRE(host != nullptr);
  return static_cast<uint8_t *>(host);
}

inline Bytes bytes_at(const Launch &launch, size_t index, size_t size) {
  return {memory_at(launch, index), memory_at(launch, index) + size};
}

/// Keeps kernels from ending. Declare it after anything whose destructor waits for them.
struct HeldKernels {
  HeldKernels() { ferry_hsa_hold_kernels(1); }
  ~HeldKernels() { release(); }
  static void release() { ferry_hsa_hold_kernels(0); }
};
