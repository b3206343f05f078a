// What ROCr asks of libdrm: a GPU's description, and the mappings of virtual memory (hsa_amd_vmem_map).
#include "driver.hpp"

#include <libdrm/amdgpu.h>
#include <libdrm/amdgpu_drm.h>
#include <unistd.h>
#include <xf86drm.h>

struct amdgpu_device {
  kfd::Gpu &gpu;
  int descriptor;
};

/// A buffer, imported for one GPU.
struct amdgpu_bo {
  kfd::Gpu &gpu;
  uint64_t handle;
};

int drmOpenRender(int minor) { return kfd::open_render_node(minor); }
int drmClose(int descriptor) { return close(descriptor); }

int amdgpu_device_initialize(int descriptor, uint32_t *major, uint32_t *minor, amdgpu_device_handle *device) {
  kfd::Driver &driver = kfd::Driver::instance();
  const std::lock_guard lock(driver.mutex);
  *major = 3;
  *minor = 57;
  *device = new amdgpu_device{*driver.render_nodes.at(descriptor), driver.store.open()};
  return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device) {
  close(device->descriptor);
  delete device;
  return 0;
}

int amdgpu_device_get_fd(amdgpu_device_handle device) { return device->descriptor; }

const char *amdgpu_get_marketing_name(amdgpu_device_handle) { return "Simulated AMD GPU"; }

int amdgpu_query_gpu_info(amdgpu_device_handle, amdgpu_gpu_info *info) {
  *info = {};
  info->gpu_counter_freq = 100'000; // In kHz.
  return 0;
}

int amdgpu_bo_import(amdgpu_device_handle device, amdgpu_bo_handle_type, uint32_t dma_buf,
                     amdgpu_bo_import_result *result) {
  kfd::Driver &driver = kfd::Driver::instance();
  const std::lock_guard lock(driver.mutex);
  const uint64_t handle = driver.dma_bufs.at(static_cast<int>(dma_buf));
  *result = {new amdgpu_bo{device->gpu, handle}, driver.buffers.at(handle).block.bytes.size()};
  return 0;
}

int amdgpu_bo_export(amdgpu_bo_handle buffer, amdgpu_bo_handle_type, uint32_t *handle) {
  *handle = static_cast<uint32_t>(buffer->handle);
  return 0;
}

int amdgpu_bo_free(amdgpu_bo_handle buffer) {
  delete buffer;
  return 0;
}

int amdgpu_bo_va_op(amdgpu_bo_handle buffer, uint64_t offset, uint64_t size, uint64_t address, uint64_t,
                    uint32_t operation) {
  kfd::Driver &driver = kfd::Driver::instance();
  const std::lock_guard lock(driver.mutex);
  if (operation == AMDGPU_VA_OP_MAP)
    buffer->gpu.pages.map(address, driver.buffers.at(buffer->handle).block.bytes.subspan(offset, size));
  else
    buffer->gpu.pages.unmap(address);
  return 0;
}

int drmCommandWriteRead(int, unsigned long command, void *arguments, unsigned long) {
  if (command != DRM_AMDGPU_GEM_MMAP)
    kfd::give_up("an unknown DRM command", command);
  kfd::Driver &driver = kfd::Driver::instance();
  const std::lock_guard lock(driver.mutex);
  auto &request = *static_cast<drm_amdgpu_gem_mmap *>(arguments);
  request.out.addr_ptr = driver.buffers.at(request.in.handle).block.offset;
  return 0;
}
