// Ends a process in the way that its argument names. process_test.cpp runs it.
#include "sim_cuda/client.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

using namespace sim_client;

namespace {

void call_driver() { current_context(); }

void leave_work_queued() {
  constexpr size_t size = 64 << 20;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  cu.CtxCreate(&context, 0, 0);
  cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  cu.MemAlloc(&memory, size);
  for (int count = 0; count < 10000; ++count)
    cu.MemsetD8Async(memory, 0, size, stream);
}

int status_of_calling_child() {
  const pid_t child = fork();
  if (child == 0) {
    call_driver();
    std::exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WEXITSTATUS(status);
}

} // namespace

int main(int argc, char **argv) {
  const std::string_view scenario = argc > 1 ? argv[1] : "";
  if (!cu.Init || !cu.DeviceGetUuid)
    return 1;
  if (scenario == "call-before-init")
    call_driver();
  if (scenario == "handler-before-init")
    std::atexit(call_driver);
  if (const CUresult error = cu.Init(0))
    return error;
  if (scenario == "handler-after-init")
    std::atexit(call_driver);
  if (scenario == "work-queued")
    leave_work_queued();
  return scenario == "call-in-child" ? status_of_calling_child() : 0;
}
