#include "cuda/session.hpp"

#include "support/range.hpp"

namespace ferry::cuda {
namespace {

// Pageable memory is staged, because CUDA's "asynchronous" copies of it block the caller.
constexpr driver::Caps capabilities{.queued = true, .can_pin = true, .max_fill_pattern = 4};

} // namespace

Session::Session(const Api &cuda, CUdevice device, const ferry_device_info &info, bool exclusive)
    : driver::Session(info, capabilities), cu(cuda), device_(device), exclusive_(exclusive) {
  if (!exclusive) {
    check(cu.DevicePrimaryCtxRetain(&context_, device), "cuDevicePrimaryCtxRetain");
    return;
  }
  check(cu.CtxCreate(&context_, CU_CTX_SCHED_AUTO, device), "cuCtxCreate");
  CUcontext popped = nullptr;
  cu.CtxPopCurrent(&popped); // cuCtxCreate pushed it.
}

Session::~Session() {
  if (exclusive_)
    cu.CtxDestroy(context_);
  else
    cu.DevicePrimaryCtxRelease(device_);
}

int Session::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(cu.DeviceGetAttribute(&value, which, device_), "cuDeviceGetAttribute");
  return value;
}

driver::Memory Session::allocate(size_t size) {
  const Current current(*this);
  CUdeviceptr pointer = 0;
  check(cu.MemAlloc(&pointer, size), "cuMemAlloc of ", size, " bytes");
  return {reinterpret_cast<void *>(pointer), nullptr, size};
}

void Session::free_device(const driver::Memory &memory) noexcept {
  dispose([&] { cu.MemFree(reinterpret_cast<CUdeviceptr>(memory.handle)); });
}

driver::Memory Session::allocate_pinned(size_t size) {
  const Current current(*this);
  void *pointer = nullptr;
  check(cu.MemHostAlloc(&pointer, size, CU_MEMHOSTALLOC_PORTABLE), "cuMemHostAlloc of ", size, " bytes");
  return {nullptr, static_cast<std::byte *>(pointer), size};
}

void Session::free_pinned(const driver::Memory &memory) noexcept {
  dispose([&] { cu.MemFreeHost(memory.host); });
}

driver::Pinning Session::pin(std::byte *host, size_t size) {
  const Current current(*this);
  const CUresult code = cu.MemHostRegister(host, size, CU_MEMHOSTREGISTER_PORTABLE);
  if (code == CUDA_SUCCESS)
    return driver::Pinning::ours;
  // Memory from cuMemHostAlloc may be refused as an invalid value rather than as registered.
  if (pinned_as_one(host, size))
    return driver::Pinning::foreign;
  if (code != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
    check(code, "cuMemHostRegister of ", size, " bytes");
  return driver::Pinning::refused;
}

// CUDA refuses a copy that starts in one pinned range and runs past its end.
bool Session::pinned_as_one(std::byte *host, size_t size) const noexcept {
  const auto address = reinterpret_cast<CUdeviceptr>(host);
  unsigned type = 0;
  CUdeviceptr start = 0;
  size_t length = 0;
  return cu.PointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_HOST &&
         cu.PointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address) == CUDA_SUCCESS &&
         cu.PointerGetAttribute(&length, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address) == CUDA_SUCCESS &&
         Range{start, start + length}.contains(Range::at(host, size));
}

void Session::unpin(std::byte *host) noexcept {
  dispose([&] { cu.MemHostUnregister(host); });
}

bool Session::connect(driver::Session &other) {
  auto *peer = dynamic_cast<Session *>(&other);
  return peer && (peer->device_ == device_ || (open_to(*peer) && peer->open_to(*this)));
}

// Access is granted one way at a time.
bool Session::open_to(const Session &other) {
  int possible = 0;
  check(cu.DeviceCanAccessPeer(&possible, device_, other.device_), "cuDeviceCanAccessPeer");
  if (possible == 0)
    return false;
  const Current current(*this);
  const CUresult code = cu.CtxEnablePeerAccess(other.context_, 0);
  if (code != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
    check(code, "cuCtxEnablePeerAccess");
  return true;
}

} // namespace ferry::cuda
