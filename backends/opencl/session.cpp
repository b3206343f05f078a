#include "opencl/session.hpp"

#include "os/files.hpp"
#include "os/host_memory.hpp"
#include "support/range.hpp"

namespace ferry::opencl {
namespace {

constexpr size_t least_huge_bytes = 32 * MiB;

// A device with memory of its own may block in a copy of pageable memory, and copies to map.
driver::Caps capabilities(const Device &device) noexcept {
  return {.queued = true,
          .whole_object_hazards = true,
          .memory_objects = true,
          .direct_pageable = device.shares_host_memory,
          .mappable = device.shares_host_memory,
          .max_box_pitch = INT32_MAX,
          .max_fill_pattern = 128,
          .compiles_late = device.is_cpu,
          .argument_alignment = device.sub_buffer_alignment};
}

} // namespace

Session::Session(const Api &api, const Device &device, const ferry_device_info &info, cl_context adopted)
    : driver::Session(info, capabilities(device)), cl(api), device_(device),
      context_(nullptr, cl.ReleaseContext), service_(nullptr, cl.ReleaseCommandQueue),
      toolchain_(make_toolchain(*this)) {
  if (adopted) {
    check(cl.RetainContext(adopted), "clRetainContext");
    context_.reset(adopted);
  } else {
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                reinterpret_cast<cl_context_properties>(device.platform), 0};
    cl_int code = CL_SUCCESS;
    context_.reset(cl.CreateContext(properties, 1, &device_.id, nullptr, nullptr, &code));
    check(code, "clCreateContext");
  }
  service_ = make_command_queue(0);
}

Owned<cl_command_queue> Session::make_command_queue(cl_command_queue_properties properties) const {
  cl_int code = CL_SUCCESS;
  Owned<cl_command_queue> queue(cl.CreateCommandQueue(context_.get(), device_.id, properties, &code),
                                cl.ReleaseCommandQueue);
  check(code, "clCreateCommandQueue");
  return queue;
}

// OpenCL has no such query.
std::optional<uint64_t> Session::free_bytes() {
  return device_.is_cpu ? available_memory_bytes() : std::nullopt;
}

// Vendors have several ways to say that the memory is not there.
void Session::check_allocation(cl_int code, const char *call, size_t size) const {
  if (code == CL_OUT_OF_RESOURCES || code == CL_INVALID_BUFFER_SIZE || code == CL_MAP_FAILURE ||
      code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    fail(FERRY_ERR_OUT_OF_MEMORY, describe(code, concat(call, " of ", size, " bytes on ", info().name)));
  check(code, call, " of ", size, " bytes");
}

Owned<cl_mem> Session::make_buffer(cl_mem_flags flags, size_t size) const {
  cl_int code = CL_SUCCESS;
  Owned<cl_mem> buffer(cl.CreateBuffer(context_.get(), CL_MEM_READ_WRITE | flags, size, nullptr, &code),
                       cl.ReleaseMemObject);
  check_allocation(code, "clCreateBuffer", size);
  return buffer;
}

driver::Memory Session::allocate(size_t size) {
  Owned<cl_mem> buffer = make_buffer(0, size);
  // Most vendors find the memory only at its first use, so this is one.
  const std::lock_guard lock(service_mutex_);
  cl_mem object = buffer.get();
  cl_event event = nullptr;
  cl_int code = cl.EnqueueMigrateMemObjects(service_.get(), 1, &object,
                                            CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, &event);
  if (code == CL_SUCCESS) {
    code = cl.WaitForEvents(1, &event);
    cl.ReleaseEvent(event);
  }
  check_allocation(code, "clEnqueueMigrateMemObjects", size);
  if (device_.is_cpu && device_.shares_host_memory && size >= least_huge_bytes)
    ask_for_huge_pages(object, size);
  return {buffer.release(), nullptr, size};
}

// A CPU device's memory is the process's own, and is copied and computed on faster with fewer pages.
void Session::ask_for_huge_pages(cl_mem buffer, size_t size) noexcept {
  void *host = cl.EnqueueMapBuffer(service_.get(), buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0, size,
                                   0, nullptr, nullptr, nullptr);
  if (!host)
    return;
  advise_huge_pages(static_cast<std::byte *>(host), size);
  cl.EnqueueUnmapMemObject(service_.get(), buffer, host, 0, nullptr, nullptr);
  cl.Finish(service_.get());
}

void Session::free_device(const driver::Memory &memory) noexcept {
  ++frees;
  cl.ReleaseMemObject(static_cast<cl_mem>(memory.handle));
}

// OpenCL has no pinned memory as such. By custom, it is a buffer like this one that stays mapped.
driver::Memory Session::allocate_pinned(size_t size) {
  Owned<cl_mem> buffer = make_buffer(CL_MEM_ALLOC_HOST_PTR, size);
  const std::lock_guard lock(service_mutex_);
  cl_int code = CL_SUCCESS;
  void *host = cl.EnqueueMapBuffer(service_.get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size,
                                   0, nullptr, nullptr, &code);
  check_allocation(code, "clEnqueueMapBuffer", size);
  return {buffer.release(), static_cast<std::byte *>(host), size};
}

void Session::free_pinned(const driver::Memory &memory) noexcept {
  const std::lock_guard lock(service_mutex_);
  cl.EnqueueUnmapMemObject(service_.get(), static_cast<cl_mem>(memory.handle), memory.host, 0, nullptr,
                           nullptr);
  cl.Finish(service_.get());
  free_device(memory);
}

driver::ForeignMemory Session::find_memory(void *native, size_t size, bool as_pointer) {
  if (as_pointer) {
    std::unique_lock lock(service_mutex_);
    const Pointers &pointers =
        pointers_ ? *pointers_ : pointers_.emplace(cl, device_.platform, device_.id, context());
    lock.unlock();
    pointers.check(native, size, info().name);
    return {{nullptr, this, nullptr, Range::at(native, size).begin}};
  }

  const auto ask = [&]<class Value>(cl_mem object, cl_mem_info which, Value) {
    return value_of<Value>("clGetMemObjectInfo", cl.GetMemObjectInfo, object, which);
  };
  auto *const given = static_cast<cl_mem>(native);
  if (ask(given, CL_MEM_TYPE, cl_mem_object_type()) != CL_MEM_OBJECT_BUFFER)
    fail(FERRY_ERR_UNSUPPORTED, "the cl_mem is an image or a pipe; only buffers can be adopted");
  if (ask(given, CL_MEM_CONTEXT, cl_context()) != context())
    fail(FERRY_ERR_CONTEXT_MISMATCH, "expected a cl_mem of this context on ", info().name,
         ", but got one of another cl_context; see ferry_ctx_adopt_opencl");
  const size_t bytes = ask(given, CL_MEM_SIZE, size_t());
  driver::check_within({0, bytes}, {0, size});
  if (has_host_restrictions(given))
    any_forbids_host_ = true;
  // A sub-buffer conflicts with any use of its parent, and cannot be divided again.
  if (cl_mem parent = ask(given, CL_MEM_ASSOCIATED_MEMOBJECT, cl_mem()))
    return {{nullptr, this, parent, ask(given, CL_MEM_OFFSET, size_t())}, ask(parent, CL_MEM_SIZE, size_t())};
  return {{nullptr, this, given, 0}, bytes};
}

// It is null without CL_MEM_USE_HOST_PTR.
const std::byte *Session::storage_of(void *object) const {
  return value_of<std::byte *>("clGetMemObjectInfo", cl.GetMemObjectInfo, static_cast<cl_mem>(object),
                               CL_MEM_HOST_PTR);
}

bool Session::has_host_restrictions(cl_mem buffer) const {
  const auto flags = value_of<cl_mem_flags>("clGetMemObjectInfo", cl.GetMemObjectInfo, buffer, CL_MEM_FLAGS);
  return (flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY)) != 0;
}

void Session::retain(const driver::Memory &memory) {
  check(cl.RetainMemObject(static_cast<cl_mem>(memory.handle)), "clRetainMemObject");
}

} // namespace ferry::opencl
