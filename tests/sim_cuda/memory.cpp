// Allocating, registering and freeing memory, and asking about a pointer.
#include "call.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>

namespace sim {
namespace {

// Whether every byte is mapped with the permissions that start as given: "r" or "rw".
bool is_mapped(uintptr_t address, size_t size, std::string_view needed) {
  const uintptr_t end = address + size;
  std::ifstream maps("/proc/self/maps");
  uintptr_t first = 0, last = 0;
  char dash = 0;
  std::string permissions, rest;
  while (address < end && maps >> std::hex >> first >> dash >> last >> permissions &&
         std::getline(maps, rest))
    if (first <= address && address < last && permissions.starts_with(needed))
      address = last;
  return address >= end;
}

void check_size(Call &call, size_t size) {
  if (size == 0)
    call.violation(CUDA_ERROR_INVALID_VALUE, "the size is 0");
}

// A free may wait for the device, so here it does. It need not, so only an application's work in the
// current context may still use the block.
CUresult release(Call &call, uintptr_t address, Block::Kind kind, CUresult if_unknown) {
  const auto context = call.current();
  const auto block = call.sim.blocks.find(address);
  if (!block || block->kind != kind || block->address != address || block->imported)
    call.violation(if_unknown, reinterpret_cast<void *>(address),
                   " does not start a live block of that kind");
  if (!block->portable)
    call.check_current(*block->owner, "memory");
  if (block->users > 0)
    call.violation(CUDA_ERROR_INVALID_VALUE, "queued work still uses the memory");
  if (block->in_use_elsewhere())
    call.violation(CUDA_ERROR_INVALID_VALUE, "another process still has the memory open");
  if (kind == Block::Kind::registered && !is_mapped(address, block->size, "r"))
    call.sim.report_violation("cuMemHostUnregister: the memory was unmapped while it was registered");
  call.sim.blocks.remove(*block);
  const auto is_local = [&](const auto &users) { return users.first == context.get() || users.second == 0; };
  if (!std::ranges::all_of(block->application_users, is_local))
    call.sim.report_violation("memory was freed under another context's queued work");
  call.sim.engine.drain(call.lock, block->portable ? nullptr : context.get());
  return CUDA_SUCCESS;
}

template <class T>
CUresult answer(Call &call, void *data, T value) {
  std::memcpy(&call.result(static_cast<char *>(data)), &value, sizeof value);
  return CUDA_SUCCESS;
}

} // namespace

CUresult MemAlloc(Call &call, CUdeviceptr *out, size_t size) {
  const auto context = call.current();
  CUdeviceptr &address = call.result(out);
  check_size(call, size);
  BlockTable &blocks = call.sim.blocks;
  const uint64_t total = call.sim.settings.device_bytes;
  if (size > total || blocks.bytes_by_device[context->device] > total - size)
    return CUDA_ERROR_OUT_OF_MEMORY;
  address = blocks.reserve(size);
  blocks.add(std::make_shared<Block>(Block::Kind::device, address, size, context, false));
  return CUDA_SUCCESS;
}

CUresult MemGetInfo(Call &call, size_t *unused, size_t *total) {
  const auto context = call.current();
  call.result(total) = call.sim.settings.device_bytes;
  call.result(unused) = *total - call.sim.blocks.bytes_by_device[context->device];
  return CUDA_SUCCESS;
}

CUresult MemFree(Call &call, CUdeviceptr address) {
  return release(call, address, Block::Kind::device, CUDA_ERROR_INVALID_VALUE);
}

// Unlike the real thing, it is out of the host's reach.
CUresult MemAllocManaged(Call &call, CUdeviceptr *out, size_t size, unsigned flags) {
  call.check_flags(flags, CU_MEM_ATTACH_GLOBAL);
  const CUresult code = MemAlloc(call, out, size);
  if (code == CUDA_SUCCESS)
    call.sim.blocks.find(*out)->managed = true;
  return code;
}

CUresult MemAllocAsync(Call &call, CUdeviceptr *out, size_t size, CUstream stream) {
  call.check_not_captured(*call.stream(stream));
  const CUresult code = MemAlloc(call, out, size);
  if (code == CUDA_SUCCESS)
    call.sim.blocks.find(*out)->pooled = true;
  return code;
}

CUresult MemFreeAsync(Call &call, CUdeviceptr address, CUstream stream) {
  StreamSynchronize(call, stream);
  return MemFree(call, address);
}

CUresult MemHostAlloc(Call &call, void **out, size_t size, unsigned flags) {
  const auto context = call.current();
  call.check_flags(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  check_size(call, size);
  const auto block =
      std::make_shared<Block>(Block::Kind::pinned, 0, size, context, (flags & CU_MEMHOSTALLOC_PORTABLE) != 0);
  if (call.sim.blocks.find(block->address, size))
    call.violation(CUDA_ERROR_OUT_OF_MEMORY,
                   "its new pages were unmapped earlier while they were registered");
  call.result(out) = reinterpret_cast<void *>(block->address);
  call.sim.blocks.add(block);
  return CUDA_SUCCESS;
}

CUresult MemFreeHost(Call &call, void *host) {
  return release(call, reinterpret_cast<uintptr_t>(host), Block::Kind::pinned, CUDA_ERROR_INVALID_VALUE);
}

CUresult MemHostRegister(Call &call, void *host, size_t size, unsigned flags) {
  call.check_flags(flags,
                   CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_READ_ONLY);
  check_size(call, size);
  call.sim.engine.drain(call.lock, call.current().get()); // Nothing promises that it does not synchronise.
  const auto context = call.current();
  const auto address = reinterpret_cast<uintptr_t>(host);
  if ((flags & CU_MEMHOSTREGISTER_READ_ONLY) != 0)
    return CUDA_ERROR_NOT_SUPPORTED; // The feature is optional, and these devices lack it.
  if (address + size < address || !is_mapped(address, size, "rw"))
    return CUDA_ERROR_INVALID_VALUE;
  if (call.sim.blocks.find(address, size))
    return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  call.sim.blocks.add(std::make_shared<Block>(Block::Kind::registered, address, size, context,
                                              (flags & CU_MEMHOSTREGISTER_PORTABLE) != 0));
  return CUDA_SUCCESS;
}

CUresult MemHostUnregister(Call &call, void *host) {
  return release(call, reinterpret_cast<uintptr_t>(host), Block::Kind::registered,
                 CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CUresult PointerGetAttribute(Call &call, void *data, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto context = call.current();
  const auto block = call.sim.blocks.find(address);
  if (!block || !(block->on_device() || block->pinned_for(*context)))
    return CUDA_ERROR_INVALID_VALUE;
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    return answer<unsigned>(call, data, block->on_device() ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST);
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    return answer<CUdeviceptr>(call, data, block->address);
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    return answer<size_t>(call, data, block->size);
  default:
    call.violation(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute, " is not simulated");
  }
}

// This form needs no context, and answers for any pointer.
CUresult PointerGetAttributes(Call &call, unsigned count, CUpointer_attribute *attributes, void **data,
                              CUdeviceptr address) {
  const auto block = call.sim.blocks.find(address);
  const auto answer_one = [&](CUpointer_attribute attribute, void *value) {
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return answer<unsigned>(call, value,
                              !block               ? 0
                              : block->on_device() ? CU_MEMORYTYPE_DEVICE
                                                   : CU_MEMORYTYPE_HOST);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return answer<void *>(call, value, block && !block->pooled ? block->owner->handle : nullptr);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return answer<int>(call, value, block ? block->owner->device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return answer<unsigned>(call, value, block && block->managed);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return answer<uintptr_t>(call, value, block && block->on_device() && !block->managed ? 0 : address);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return answer<CUdeviceptr>(call, value, block ? block->address : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return answer<size_t>(call, value, block ? block->size : 0);
    default:
      call.violation(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute, " is not simulated");
    }
  };
  for (unsigned index = 0; index < count; ++index)
    answer_one(attributes[index], data[index]);
  return CUDA_SUCCESS;
}

} // namespace sim
