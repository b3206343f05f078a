// What the tests of kernels over the simulated CUDA driver share.
#pragma once

#include "fixture.hpp"
#include "support/kernels.hpp"

using Words = std::vector<uint32_t>;

inline ferry_status try_build(ferry_ctx *ctx, uint64_t kind, const std::string &code, const char *entry,
                              Kernel &kernel, std::vector<const char *> options = {}) {
  options.push_back(nullptr);
  const std::vector<char> exact(code.begin(),
                                code.end()); // With no NUL, so that a sanitizer sees an overrun.
  const ferry_kernel_source source{sizeof source, kind, exact.data(), exact.size(), entry, options.data()};
  return ferry_kernel_make(ctx, &source, kernel.out());
}

inline Kernel build(ferry_ctx *ctx, uint64_t kind, const std::string &code, const char *entry = "k",
                    const std::vector<const char *> &options = {}) {
  Kernel kernel;
  must(try_build(ctx, kind, code, entry, kernel, options));
  return kernel;
}

/// One block of that many threads.
inline ferry_status run(ferry_kernel *kernel, uint32_t threads, std::initializer_list<ferry_arg> args,
                        ferry_stream *stream, uint32_t shared_bytes = 0) {
  const ferry_grid grid{sizeof grid, {1, 1, 1}, {threads, 1, 1}, shared_bytes};
  return ferry_kernel_launch(kernel, &grid, args.begin(), args.size(), stream);
}

inline Words words_of(ferry_buffer *buffer, size_t count) {
  Words words(count);
  must(ferry_buffer_read(words.data(), buffer, 0, count * sizeof(uint32_t)));
  return words;
}

/// `store(out, value)` stores `value` for each thread. It needs no compiler.
inline const std::string store_ptx = R"(// Not an .entry commented(.param .u8 out) {
.version 6.0
.target sm_52
.address_size 64
.visible .entry store(.param .u64 .ptr .global .align 16 out, /* .param .u8 no, */ .param .u32 value)
{
  .reg .b64 %p;
  .reg .b32 %t, %v;
  ld.param.u64 %p, [out];
  ld.param.u32 %v, [value];
  mov.u32 %t, %tid.x;
  mad.wide.u32 %p, %t, 4, %p;
  st.global.u32 [%p], %v;
  ret;
})";
