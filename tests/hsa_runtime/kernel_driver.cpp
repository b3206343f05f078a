// A mock for libhsakmt.so.1: a machine with two CPU nodes, on which the real ROCr runs unmodified.
// CMakeLists.txt supplies the functions that ROCr imports but does not need there.
#include <hsakmt.h>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

namespace {

const HSAuint32 node_count = std::getenv("FERRY_HSA_THIRD_NODE") ? 3 : 2;
constexpr HSAuint64 node_bytes = HSAuint64{16} << 30;
constexpr HSAKMT_STATUS ok = HSAKMT_STATUS_SUCCESS;

struct Event {
  HsaEvent handle{};
  bool set = false; // Until a wait consumes it.
  std::condition_variable *waiter = nullptr;
};

// The words of a HsaSharedMemoryHandle. ROCr keeps the last two for itself.
struct Shared {
  HSAuint32 process, descriptor, inode, node, flags, pages;
};
constexpr HSAuint64 page = 4096;

struct Machine {
  std::mutex mutex;
  std::map<uintptr_t, HsaPointerInfo> blocks;
  std::map<uintptr_t, Shared> shared; // Those blocks that are a file, which other processes can map.
  std::map<HsaEvent *, std::unique_ptr<Event>> events;
};

// Never destroyed: ROCr's threads run on while the process exits.
Machine &machine = *new Machine;

// ROCr sets a signal's event after the store that lets its owner destroy it, so `handle` may be garbage.
Event *find_event(HsaEvent *handle) {
  const auto found = machine.events.find(handle);
  return found == machine.events.end() ? nullptr : found->second.get();
}

} // namespace

HSAKMT_STATUS hsaKmtOpenKFD() {
  const char *absent = std::getenv("FERRY_HSA_NO_KFD");
  return absent && std::string_view(absent) == "1" ? HSAKMT_STATUS_KERNEL_IO_CHANNEL_NOT_OPENED : ok;
}

HSAKMT_STATUS hsaKmtCloseKFD() { return ok; }
HSAKMT_STATUS hsaKmtReleaseSystemProperties() { return ok; }
HSAKMT_STATUS hsaKmtRuntimeDisable() { return ok; }
HSAKMT_STATUS hsaKmtUnmapMemoryToGPU(void *) { return ok; }
HSAKMT_STATUS hsaKmtMapMemoryToGPU(void *, HSAuint64, HSAuint64 *) { return ok; }
HSAKMT_STATUS hsaKmtGetNodeCacheProperties(HSAuint32, HSAuint32, HSAuint32, HsaCacheProperties *) {
  return ok;
}

HSAKMT_STATUS hsaKmtGetXNACKMode(HSAint32 *enable) {
  *enable = 0;
  return ok;
}

HSAKMT_STATUS hsaKmtGetVersion(HsaVersionInfo *version) {
  *version = {1, 11}; // With 1.0, ROCr would poll instead of waiting for events.
  return ok;
}

HSAKMT_STATUS hsaKmtAcquireSystemProperties(HsaSystemProperties *system) {
  *system = {};
  system->NumNodes = node_count;
  return ok;
}

HSAKMT_STATUS hsaKmtGetNodeProperties(HSAuint32, HsaNodeProperties *node) {
  *node = {};
  node->NumCPUCores = 1;
  node->NumMemoryBanks = 1;
  node->NumIOLinks = node_count - 1;
  const std::string_view name = "mock CPU node";
  std::copy(name.begin(), name.end(), node->MarketingName);
  return ok;
}

HSAKMT_STATUS hsaKmtGetNodeMemoryProperties(HSAuint32, HSAuint32, HsaMemoryProperties *bank) {
  *bank = {};
  bank->HeapType = HSA_HEAPTYPE_SYSTEM;
  bank->SizeInBytes = node_bytes;
  return ok;
}

HSAKMT_STATUS hsaKmtGetNodeIoLinkProperties(HSAuint32 node, HSAuint32 count, HsaIoLinkProperties *links) {
  for (HSAuint32 index = 0; index < count; ++index) {
    links[index] = {};
    links[index].IoLinkType = HSA_IOLINK_TYPE_QPI_1_1;
    links[index].NodeFrom = node;
    links[index].NodeTo = (node + 1 + index) % node_count;
    links[index].Weight = node == 0 || links[index].NodeTo == 0 ? 2 : 1; // 0 would mean no link.
  }
  return ok;
}

HSAKMT_STATUS hsaKmtGetClockCounters(HSAuint32, HsaClockCounters *counters) {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  *counters = {};
  counters->SystemClockCounter = now.count();
  counters->SystemClockFrequencyHz = std::nano::den;
  return ok;
}

HSAKMT_STATUS hsaKmtAllocMemory(HSAuint32 node, HSAuint64 size, HsaMemFlags flags, void **address) {
  void *block =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (block == MAP_FAILED)
    return HSAKMT_STATUS_NO_MEMORY;
  const std::lock_guard lock(machine.mutex);
  HsaPointerInfo &info = machine.blocks[reinterpret_cast<uintptr_t>(block)];
  info.Type = HSA_POINTER_ALLOCATED;
  info.Node = node;
  info.MemFlags = flags;
  info.CPUAddress = *address = block;
  info.GPUAddress = reinterpret_cast<uintptr_t>(block);
  info.SizeInBytes = size;
  return ok;
}

HSAKMT_STATUS hsaKmtFreeMemory(void *address, HSAuint64 size) {
  const std::lock_guard lock(machine.mutex);
  if (machine.blocks.erase(reinterpret_cast<uintptr_t>(address)) == 0)
    return HSAKMT_STATUS_MEMORY_NOT_REGISTERED;
  if (const auto shared = machine.shared.extract(reinterpret_cast<uintptr_t>(address)))
    close(static_cast<int>(shared.mapped().descriptor));
  munmap(address, size);
  return ok;
}

HSAKMT_STATUS hsaKmtShareMemory(void *address, HSAuint64 size, HsaSharedMemoryHandle *handle) {
  const std::lock_guard lock(machine.mutex);
  const auto block = machine.blocks.find(reinterpret_cast<uintptr_t>(address));
  if (block == machine.blocks.end() || block->second.SizeInBytes != size)
    return HSAKMT_STATUS_INVALID_PARAMETER;
  if (!machine.shared.contains(block->first)) {
    const int file = memfd_create("mock-hsakmt", MFD_CLOEXEC);
    struct stat status {};
    if (file < 0 || write(file, address, size) != static_cast<ssize_t>(size) || fstat(file, &status) != 0 ||
        mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
      close(file);
      return HSAKMT_STATUS_NO_MEMORY;
    }
    machine.shared[block->first] = {
        static_cast<HSAuint32>(getpid()),      static_cast<HSAuint32>(file),
        static_cast<HSAuint32>(status.st_ino), block->second.Node,
        block->second.MemFlags.Value,          static_cast<HSAuint32>(size / page)};
  }
  std::memset(handle, 0, sizeof *handle);
  std::memcpy(handle, &machine.shared[block->first], sizeof(Shared));
  return ok;
}

HSAKMT_STATUS hsaKmtRegisterSharedHandle(const HsaSharedMemoryHandle *handle, void **address,
                                         HSAuint64 *size) {
  Shared shared{};
  std::memcpy(&shared, handle, sizeof shared);
  const std::string path =
      "/proc/" + std::to_string(shared.process) + "/fd/" + std::to_string(shared.descriptor);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || static_cast<HSAuint32>(status.st_ino) != shared.inode)
    return HSAKMT_STATUS_INVALID_HANDLE;
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  *size = shared.pages * page;
  *address = mmap(nullptr, *size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (*address == MAP_FAILED)
    return HSAKMT_STATUS_NO_MEMORY;
  const std::lock_guard lock(machine.mutex);
  HsaPointerInfo &info = machine.blocks[reinterpret_cast<uintptr_t>(*address)];
  info.Type = HSA_POINTER_REGISTERED_SHARED;
  info.Node = shared.node;
  info.MemFlags.Value = shared.flags;
  info.CPUAddress = *address;
  info.GPUAddress = reinterpret_cast<uintptr_t>(*address);
  info.SizeInBytes = *size;
  return ok;
}

HSAKMT_STATUS hsaKmtDeregisterMemory(void *address) {
  const std::lock_guard lock(machine.mutex);
  const auto block = machine.blocks.find(reinterpret_cast<uintptr_t>(address));
  if (block != machine.blocks.end() && block->second.Type == HSA_POINTER_REGISTERED_SHARED) {
    munmap(address, block->second.SizeInBytes);
    machine.blocks.erase(block);
  }
  return ok;
}

HSAKMT_STATUS hsaKmtQueryPointerInfo(const void *pointer, HsaPointerInfo *info) {
  *info = {};
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const std::lock_guard lock(machine.mutex);
  auto block = machine.blocks.upper_bound(address);
  if (block == machine.blocks.begin())
    return HSAKMT_STATUS_ERROR;
  --block;
  if (address - block->first >= block->second.SizeInBytes)
    return HSAKMT_STATUS_ERROR;
  *info = block->second;
  return ok;
}

HSAKMT_STATUS hsaKmtCreateEvent(HsaEventDescriptor *description, bool, bool set, HsaEvent **handle) {
  auto event = std::make_unique<Event>();
  event->handle.EventData.EventType = description->EventType;
  event->set = set;
  *handle = &event->handle;
  const std::lock_guard lock(machine.mutex);
  machine.events[*handle] = std::move(event);
  return ok;
}

HSAKMT_STATUS hsaKmtDestroyEvent(HsaEvent *handle) {
  const std::lock_guard lock(machine.mutex);
  return machine.events.erase(handle) != 0 ? ok : HSAKMT_STATUS_INVALID_HANDLE;
}

HSAKMT_STATUS hsaKmtSetEvent(HsaEvent *handle) {
  const std::lock_guard lock(machine.mutex);
  Event *event = find_event(handle);
  if (!event)
    return HSAKMT_STATUS_INVALID_HANDLE;
  event->set = true;
  if (event->waiter)
    event->waiter->notify_one();
  return ok;
}

// ROCr only ever waits for any one of the events, and lets one thread at a time sleep on each.
HSAKMT_STATUS hsaKmtWaitOnMultipleEvents(HsaEvent *handles[], HSAuint32 count, bool, HSAuint32 milliseconds) {
  std::condition_variable woken;
  const auto consume = [&](std::condition_variable *waiter) {
    bool any = false;
    for (HsaEvent *handle : std::span(handles, count)) {
      if (Event *event = find_event(handle)) {
        event->waiter = waiter;
        any |= event->set;
        event->set = false;
      }
    }
    return any;
  };
  std::unique_lock lock(machine.mutex);
  const bool set =
      woken.wait_for(lock, std::chrono::milliseconds(milliseconds), [&] { return consume(&woken); });
  consume(nullptr);
  return set ? ok : HSAKMT_STATUS_WAIT_TIMEOUT;
}

HSAKMT_STATUS hsaKmtWaitOnEvent(HsaEvent *handle, HSAuint32 milliseconds) {
  return handle ? hsaKmtWaitOnMultipleEvents(&handle, 1, false, milliseconds) : HSAKMT_STATUS_INVALID_HANDLE;
}
