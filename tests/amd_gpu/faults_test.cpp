// Memory faults. Each case is hidden and runs alone, and CMakeLists.txt checks what it prints.
#include "application.hpp"
#include "support/rig.hpp"

#include <sys/resource.h>

TEST_CASE("a fault in the library's work is printed, and loses that GPU's contexts alone", "[.own_fault]") {
  const Rig rig("hsa:0", 4 * MiB), neighbour("hsa:0"), elsewhere("hsa:1");
  // A fault under ROCr's fill, which zeroes their buffers, would block it for good (docs/reliability.md).
  CHECK_OK(ferry_ctx_sync(rig.ctx));
  CHECK_OK(ferry_ctx_sync(neighbour.ctx));
  Buffer freed_too_early;
  {
    const GpuMemory memory(rig.ctx, rig.size);
    freed_too_early = adopt(rig.ctx, memory.address, rig.size);
  }
  CHECK_STATUS(ferry_buffer_copy(rig.buffer, 0, freed_too_early, 0, rig.size), FERRY_ERR_DEVICE_LOST);
  CHECK_LAST_ERROR("GPU memory fault");
  CHECK_LAST_ERROR("only a new process");
  CHECK_STATUS(ferry_ctx_sync(neighbour.ctx), FERRY_ERR_DEVICE_LOST);
  upload(elsewhere.buffer, pattern(elsewhere.size));
  CHECK_BYTES(download(elsewhere.buffer), pattern(elsewhere.size));
}

TEST_CASE("the application's fault, beside an idle context, is ROCr's to report", "[.foreign_fault]") {
  const Rig rig("hsa:0");
  upload(rig.buffer, pattern(rig.size));
  CHECK_OK(ferry_ctx_sync(rig.ctx));
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);

  const GpuMemory memory(rig.ctx, 4096);
  copy_with_rocr(memory.address, rig.ctx, reinterpret_cast<void *>(0x123400000), make_ctx("hsa:2"), 4096);
  FAIL("the copy of a bad address ended");
}
