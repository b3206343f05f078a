// A stand-in for libhsakmt.so.1: a machine with two CPU nodes, on which the real ROCr runs unmodified.
// CMakeLists.txt supplies the functions that ROCr imports but does not need there.
#include <hsakmt.h>

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

namespace {

constexpr HSAuint32 node_count = 2;
constexpr HSAuint64 node_bytes = HSAuint64{16} << 30;
constexpr HSAKMT_STATUS ok = HSAKMT_STATUS_SUCCESS;

struct Event {
  HsaEvent handle{};
  bool set = false; // Until a wait consumes it.
  std::condition_variable *waiter = nullptr;
};

struct Machine {
  std::mutex mutex;
  std::map<uintptr_t, HsaPointerInfo> blocks;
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
HSAKMT_STATUS hsaKmtDeregisterMemory(void *) { return ok; }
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
  const std::string_view name = "stand-in CPU node";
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
    links[index].Weight = 1; // 0 would mean no link.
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
  munmap(address, size);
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
