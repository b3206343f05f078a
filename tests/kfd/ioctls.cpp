// The requests that ROCr makes of /dev/kfd. Each function returns 0, or a value for errno.
#include "driver.hpp"

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace kfd {
namespace {

template <class Item>
std::span<Item> array_at(uint64_t address, uint32_t count) {
  return {reinterpret_cast<Item *>(address), count};
}

int serve(Driver &, kfd_ioctl_get_version_args &request) {
  request = {.major_version = 1, .minor_version = 15}; // The first with which ROCr has virtual memory.
  return 0;
}

int serve(Driver &, kfd_ioctl_get_clock_counters_args &request) {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  request.cpu_clock_counter = request.system_clock_counter = now.count();
  request.system_clock_freq = 1'000'000'000;
  request.gpu_clock_counter = now.count() / 10; // At the rate that amdgpu_query_gpu_info() gives.
  return 0;
}

int serve(Driver &driver, kfd_ioctl_get_process_apertures_new_args &request) {
  constexpr uint64_t lds = uint64_t{1} << 48, scratch = uint64_t{2} << 48;
  request.num_of_nodes = std::min<uint32_t>(request.num_of_nodes, driver.gpus.size());
  auto gpu = driver.gpus.begin();
  for (auto &apertures :
       array_at<kfd_process_device_apertures>(request.kfd_process_device_apertures_ptr, request.num_of_nodes))
    apertures = {.lds_base = lds,
                 .lds_limit = lds + UINT32_MAX,
                 .scratch_base = scratch,
                 .scratch_limit = scratch + UINT32_MAX,
                 .gpuvm_base = 0x10000,
                 .gpuvm_limit = (uint64_t{1} << 47) - 1,
                 .gpu_id = gpu++->id,
                 .pad = 0};
  return 0;
}

// A process has one address space on each GPU. That is why a second copy of ROCr finds none.
int serve(Driver &driver, kfd_ioctl_acquire_vm_args &request) {
  return std::exchange(driver.gpu(request.gpu_id).acquired, true) ? EBUSY : 0;
}

int serve(Driver &, kfd_ioctl_set_xnack_mode_args &request) {
  request.xnack_enabled = 0; // A GPU cannot retry after a page fault.
  return 0;
}

int serve(Driver &driver, kfd_ioctl_get_available_memory_args &request) {
  request.available = vram_bytes - driver.gpu(request.gpu_id).vram_used;
  return 0;
}

int serve(Driver &driver, kfd_ioctl_alloc_memory_of_gpu_args &request) {
  Buffer buffer{request.va_addr, {}, (request.flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) != 0, nullptr};
  if ((request.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) != 0) {
    buffer.vram_of = &driver.gpu(request.gpu_id);
    if (request.size > vram_bytes - buffer.vram_of->vram_used)
      return ENOMEM;
    buffer.vram_of->vram_used += request.size;
  }
  if (buffer.applications) { // The field holds the host's address.
    buffer.block.bytes = {reinterpret_cast<std::byte *>(request.mmap_offset), request.size};
  } else {
    buffer.block = driver.store.allocate(request.size);
    request.mmap_offset = buffer.block.offset;
  }
  request.handle = ++driver.last_handle;
  driver.buffers[request.handle] = buffer;
  return 0;
}

int serve(Driver &driver, kfd_ioctl_free_memory_of_gpu_args &request) {
  const auto entry = driver.buffers.extract(request.handle);
  if (!entry)
    return EINVAL;
  const Buffer &buffer = entry.mapped();
  for (Gpu &gpu : driver.gpus)
    gpu.pages.unmap(buffer.address);
  if (buffer.vram_of)
    buffer.vram_of->vram_used -= buffer.block.bytes.size();
  if (!buffer.applications)
    driver.store.free(buffer.block);
  return 0;
}

int serve(Driver &driver, kfd_ioctl_map_memory_to_gpu_args &request) {
  const Buffer &buffer = driver.buffers.at(request.handle);
  for (const uint32_t id : array_at<uint32_t>(request.device_ids_array_ptr, request.n_devices))
    driver.gpu(id).pages.map(buffer.address, buffer.block.bytes);
  request.n_success = request.n_devices;
  return 0;
}

int serve(Driver &driver, kfd_ioctl_unmap_memory_from_gpu_args &request) {
  for (const uint32_t id : array_at<uint32_t>(request.device_ids_array_ptr, request.n_devices))
    driver.gpu(id).pages.unmap(driver.buffers.at(request.handle).address);
  request.n_success = request.n_devices;
  return 0;
}

int serve(Driver &driver, kfd_ioctl_export_dmabuf_args &request) {
  const int descriptor = driver.store.open();
  driver.dma_bufs[descriptor] = request.handle;
  request.dmabuf_fd = descriptor;
  return 0;
}

// Of a range's attributes, only which GPUs have access is kept.
int serve(Driver &driver, kfd_ioctl_svm_args &request) {
  for (kfd_ioctl_svm_attribute &attribute : std::span(&request.attrs[0], request.nattr)) {
    if (attribute.type != KFD_IOCTL_SVM_ATTR_ACCESS && attribute.type != KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE)
      continue;
    PageTable &pages = driver.gpu(attribute.value).pages;
    if (request.op == KFD_IOCTL_SVM_OP_SET_ATTR)
      pages.share(request.start_addr, request.size);
    else if (pages.shared_from(request.start_addr) < request.size)
      attribute.type = KFD_IOCTL_SVM_ATTR_NO_ACCESS;
  }
  return 0;
}

int serve(Driver &driver, kfd_ioctl_create_event_args &request) { return driver.events.create(request); }
int serve(Driver &driver, kfd_ioctl_destroy_event_args &request) {
  return driver.events.destroy(request.event_id);
}
int serve(Driver &driver, kfd_ioctl_set_event_args &request) { return driver.events.raise(request.event_id); }
int serve(Driver &driver, kfd_ioctl_reset_event_args &request) {
  return driver.events.reset(request.event_id);
}

int serve(Driver &driver, kfd_ioctl_create_queue_args &request) {
  constexpr uint64_t doorbell_bytes_per_gpu = 8192;
  request.queue_id = 0;
  while (driver.queues.contains(request.queue_id))
    ++request.queue_id;
  request.doorbell_offset =
      doorbell_bytes_per_gpu * (1 + request.gpu_id - first_gpu_id) + sizeof(uint64_t) * request.queue_id;
  auto *doorbell = reinterpret_cast<uint64_t *>(driver.store.reserved() + request.doorbell_offset);
  *doorbell = 0;
  driver.queues.emplace(request.queue_id, Queue{driver.gpu(request.gpu_id), request, doorbell});
  start_engines();
  return 0;
}

int serve(Driver &driver, kfd_ioctl_update_queue_args &request) {
  driver.queues.at(request.queue_id).settings.queue_percentage = request.queue_percentage;
  return 0;
}

int serve(Driver &driver, kfd_ioctl_destroy_queue_args &request) {
  return driver.queues.erase(request.queue_id) != 0 ? 0 : EINVAL;
}

} // namespace

Driver &Driver::instance() {
  static Driver &driver = *new Driver;
  return driver;
}

// Node 0 is the CPU.
Driver::Driver() {
  const std::string nodes = std::string(topology_folder()) + "/nodes/";
  while (access((nodes + std::to_string(gpus.size() + 1)).c_str(), F_OK) == 0)
    gpus.push_back({first_gpu_id + static_cast<uint32_t>(gpus.size())});
}

int serve_ioctl(unsigned long request, void *arguments) {
  Driver &driver = Driver::instance();
  std::unique_lock lock(driver.mutex);
  // By number alone, since the rest of a request's code holds a size that grows with the headers.
#define SERVE(NAME, name)                                                                                    \
  case _IOC_NR(AMDKFD_IOC_##NAME):                                                                           \
    return serve(driver, *static_cast<kfd_ioctl_##name##_args *>(arguments))
  switch (_IOC_NR(request)) {
    SERVE(GET_VERSION, get_version);
    SERVE(GET_CLOCK_COUNTERS, get_clock_counters);
    SERVE(GET_PROCESS_APERTURES_NEW, get_process_apertures_new);
    SERVE(ACQUIRE_VM, acquire_vm);
    SERVE(SET_XNACK_MODE, set_xnack_mode);
    SERVE(AVAILABLE_MEMORY, get_available_memory);
    SERVE(ALLOC_MEMORY_OF_GPU, alloc_memory_of_gpu);
    SERVE(FREE_MEMORY_OF_GPU, free_memory_of_gpu);
    SERVE(MAP_MEMORY_TO_GPU, map_memory_to_gpu);
    SERVE(UNMAP_MEMORY_FROM_GPU, unmap_memory_from_gpu);
    SERVE(EXPORT_DMABUF, export_dmabuf);
    SERVE(SVM, svm);
    SERVE(CREATE_EVENT, create_event);
    SERVE(DESTROY_EVENT, destroy_event);
    SERVE(SET_EVENT, set_event);
    SERVE(RESET_EVENT, reset_event);
    SERVE(CREATE_QUEUE, create_queue);
    SERVE(UPDATE_QUEUE, update_queue);
    SERVE(DESTROY_QUEUE, destroy_queue);
  case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS):
    return driver.events.wait(*static_cast<kfd_ioctl_wait_events_args *>(arguments), lock);
  case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY): // These matter only to GPU code, and none runs.
  case _IOC_NR(AMDKFD_IOC_SET_SCRATCH_BACKING_VA):
  case _IOC_NR(AMDKFD_IOC_SET_TRAP_HANDLER):
  case _IOC_NR(AMDKFD_IOC_SET_CU_MASK):
  case _IOC_NR(AMDKFD_IOC_RUNTIME_ENABLE):
    return 0;
  default:
    return EINVAL;
  }
#undef SERVE
}

} // namespace kfd

ferry_kfd_stats ferry_kfd_take_stats() {
  kfd::Driver &driver = kfd::Driver::instance();
  const std::lock_guard lock(driver.mutex);
  return std::exchange(driver.stats, {});
}
