// The kernels that the cases launch, for CUDA.
#pragma once

namespace cli::bench {

// PTX of an old version, which any driver compiles with no NVRTC.
alignas(8) inline constexpr char kernels_ptx[] = R"(
.version 6.0
.target sm_50
.address_size 64

.visible .entry add1(.param .u64 dst, .param .u64 src, .param .u64 n) {
  .reg .pred %past;
  .reg .b32 %block, %threads, %thread, %x;
  .reg .b64 %dst, %src, %n, %i;
  ld.param.u64 %dst, [dst];
  ld.param.u64 %src, [src];
  ld.param.u64 %n, [n];
  mov.u32 %block, %ctaid.x;
  mov.u32 %threads, %ntid.x;
  mov.u32 %thread, %tid.x;
  cvt.u64.u32 %i, %thread;
  mad.wide.u32 %i, %block, %threads, %i;
  setp.ge.u64 %past, %i, %n;
  @%past ret;
  cvta.to.global.u64 %dst, %dst;
  cvta.to.global.u64 %src, %src;
  mad.lo.u64 %dst, %i, 4, %dst;
  mad.lo.u64 %src, %i, 4, %src;
  ld.global.u32 %x, [%src];
  add.u32 %x, %x, 1;
  st.global.u32 [%dst], %x;
  ret;
}

.visible .entry accumulate(.param .u64 total, .param .u64 a, .param .u64 b) {
  .reg .b32 %i, %sum, %x, %y;
  .reg .b64 %total, %a, %b;
  ld.param.u64 %total, [total];
  ld.param.u64 %a, [a];
  ld.param.u64 %b, [b];
  mov.u32 %i, %tid.x;
  mad.wide.u32 %total, %i, 4, %total;
  mad.wide.u32 %a, %i, 4, %a;
  mad.wide.u32 %b, %i, 4, %b;
  ld.u32 %sum, [%total];
  ld.u32 %x, [%a];
  ld.u32 %y, [%b];
  add.u32 %sum, %sum, %x;
  add.u32 %sum, %sum, %y;
  st.u32 [%total], %sum;
  ret;
})";

} // namespace cli::bench
