// Device memory that passes between processes. An exported block becomes a file in memory, which the
// importer maps through /proc.
#include "call.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace sim {
namespace {

// Its number in the machine, which is the same for every process.
uint64_t device_of(const Settings &settings, const Context &context) {
  return static_cast<uint64_t>(settings.first_device) + context.device;
}

void export_block(const Settings &settings, Block &block) {
  const int file = memfd_create("simulated-cuda", MFD_CLOEXEC);
  struct stat status {};
  if (file < 0 || ftruncate(file, static_cast<off_t>(block.size)) != 0 || fstat(file, &status) != 0) {
    close(file);
    throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
  }
  block.map_file(file, true);
  block.shared = {static_cast<uint64_t>(getpid()), static_cast<uint64_t>(file), status.st_ino, block.size,
                  device_of(settings, *block.owner)};
}

// A handle goes stale when its process ends, which its user cannot rule out. So that is no violation.
int open_file(const IpcHandle &handle) {
  const std::string path = concat("/proc/", handle.process, "/fd/", handle.descriptor);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || status.st_ino != handle.inode ||
      static_cast<uint64_t>(status.st_size) != handle.size)
    throw Refusal{CUDA_ERROR_INVALID_HANDLE};
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  struct flock lock {};
  lock.l_type = F_RDLCK;
  if (file < 0 || fcntl(file, F_SETLK, &lock) != 0) {
    close(file);
    throw Refusal{CUDA_ERROR_MAP_FAILED};
  }
  return file;
}

} // namespace

CUresult IpcGetMemHandle(Call &call, CUipcMemHandle *out, CUdeviceptr address) {
  const auto context = call.current();
  CUipcMemHandle &handle = call.result(out);
  const auto block = call.sim.blocks.find(address);
  if (!block || !block->on_device() || block->address != address || block->managed || block->pooled ||
      block->imported)
    call.violation(CUDA_ERROR_INVALID_VALUE, reinterpret_cast<void *>(address),
                   " does not start a block from cuMemAlloc");
  call.check_current(*block->owner, "memory");
  while (!block->shared && block->users > 0) // Its bytes are about to move.
    call.sim.engine.drain(call.lock, nullptr);
  if (!block->shared)
    export_block(call.sim.settings, *block);
  handle = {};
  std::memcpy(handle.reserved, &*block->shared, sizeof(IpcHandle));
  return CUDA_SUCCESS;
}

CUresult IpcOpenMemHandle(Call &call, CUdeviceptr *out, CUipcMemHandle given, unsigned flags) {
  const auto context = call.current();
  CUdeviceptr &address = call.result(out);
  if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
    call.violation(CUDA_ERROR_INVALID_VALUE, "the flags must be CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS");
  IpcHandle handle{};
  std::memcpy(&handle, given.reserved, sizeof handle);
  if (handle.process == static_cast<uint64_t>(getpid()))
    call.violation(CUDA_ERROR_INVALID_CONTEXT, "a process cannot open its own handle");
  if (handle.device != device_of(call.sim.settings, *context))
    call.violation(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "opening another device's memory is not simulated");

  for (const auto &[start, block] : call.sim.blocks.all()) {
    if (!block->imported || block->shared->process != handle.process ||
        block->shared->device != handle.device)
      continue;
    if (block->owner != context)
      return CUDA_ERROR_INVALID_CONTEXT;
    if (*block->shared == handle) {
      ++block->opens;
      address = start;
      return CUDA_SUCCESS;
    }
  }
  const int file = open_file(handle);
  const auto block = std::make_shared<Block>(Block::Kind::device, call.sim.blocks.reserve(handle.size),
                                             handle.size, context, false);
  block->map_file(file, false);
  block->shared = handle;
  block->imported = true;
  block->opens = 1;
  call.sim.blocks.add(block);
  address = block->address;
  return CUDA_SUCCESS;
}

// Like a free, it waits for the device, and must not count on that.
CUresult IpcCloseMemHandle(Call &call, CUdeviceptr address) {
  const auto context = call.current();
  const auto block = call.sim.blocks.find(address);
  if (!block || !block->imported || block->address != address)
    call.violation(CUDA_ERROR_INVALID_VALUE, reinterpret_cast<void *>(address),
                   " did not come from cuIpcOpenMemHandle");
  call.check_current(*block->owner, "memory");
  if (block->opens == 1 && block->users > 0)
    call.violation(CUDA_ERROR_INVALID_VALUE, "queued work still uses the memory");
  if (--block->opens == 0) {
    block->close_file();
    call.sim.blocks.remove(*block);
  }
  call.sim.engine.drain(call.lock, context.get());
  return CUDA_SUCCESS;
}

} // namespace sim
