// The baseline for OpenCL: an in-order queue with no profiling, and no events but between two queues.
#include "harness/kernel_sources.hpp"
#include "harness/raw.hpp"

#include <CL/cl.h>

#include <array>
#include <stdexcept>

namespace cli::bench {
namespace {

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define CL_FUNCTION(name) decltype(&::name) name = (decltype(&::name))vendor_symbol("libOpenCL.so.1", #name)

struct OpenclApi {
  CL_FUNCTION(clGetPlatformIDs);
  CL_FUNCTION(clGetDeviceIDs);
  CL_FUNCTION(clGetDeviceInfo);
  CL_FUNCTION(clCreateContext);
  CL_FUNCTION(clReleaseContext);
  CL_FUNCTION(clCreateCommandQueue);
  CL_FUNCTION(clReleaseCommandQueue);
  CL_FUNCTION(clCreateBuffer);
  CL_FUNCTION(clReleaseMemObject);
  CL_FUNCTION(clEnqueueWriteBuffer);
  CL_FUNCTION(clEnqueueReadBuffer);
  CL_FUNCTION(clEnqueueCopyBuffer);
  CL_FUNCTION(clEnqueueFillBuffer);
  CL_FUNCTION(clEnqueueMapBuffer);
  CL_FUNCTION(clEnqueueUnmapMemObject);
  CL_FUNCTION(clReleaseEvent);
  CL_FUNCTION(clFlush);
  CL_FUNCTION(clFinish);
  CL_FUNCTION(clCreateProgramWithSource);
  CL_FUNCTION(clBuildProgram);
  CL_FUNCTION(clReleaseProgram);
  CL_FUNCTION(clCreateKernel);
  CL_FUNCTION(clReleaseKernel);
  CL_FUNCTION(clSetKernelArg);
  CL_FUNCTION(clEnqueueNDRangeKernel);
};

void require_success(cl_int code, const char *call) {
  if (code != CL_SUCCESS)
    throw std::runtime_error(std::string("the baseline's ") + call + " failed with " + std::to_string(code));
}

std::vector<cl_device_id> list_devices(const OpenclApi &cl) {
  cl_uint count = 0;
  require_success(cl.clGetPlatformIDs(0, nullptr, &count), "clGetPlatformIDs");
  std::vector<cl_platform_id> platforms(count);
  require_success(cl.clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    if (cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS || count == 0)
      continue;
    devices.resize(devices.size() + count);
    cl_device_id *added = &devices[devices.size() - count];
    require_success(cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, added, nullptr), "clGetDeviceIDs");
  }
  return devices;
}

// The library numbers devices in the loader's order, but leaves out those that it cannot use. So the one
// wanted is the first of its model at or after its ordinal.
cl_device_id find_device(const OpenclApi &cl, const Device &wanted) {
  const auto devices = list_devices(cl);
  for (size_t i = wanted.ordinal; i < devices.size(); ++i) {
    std::array<char, 1024> model{};
    if (cl.clGetDeviceInfo(devices[i], CL_DEVICE_NAME, model.size() - 1, model.data(), nullptr) ==
            CL_SUCCESS &&
        std::string_view(model.data()).find(wanted.model) != std::string_view::npos)
      return devices[i];
  }
  throw std::runtime_error(std::string("the baseline finds no OpenCL device named ") + wanted.model);
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

class RawOpencl final : public RawDevice {
public:
  explicit RawOpencl(const Device &wanted) : device_(find_device(cl_, wanted)) {
    cl_int code = CL_SUCCESS;
    context_.reset(cl_.clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &code));
    require_success(code, "clCreateContext");
    queue_ = make_queue();
  }

  ~RawOpencl() override {
    for (const auto &[buffer, host] : pinned_)
      cl_.clEnqueueUnmapMemObject(queue_.get(), buffer, host, 0, nullptr, nullptr);
    cl_.clFinish(queue_.get());
  }

  Traits traits() const override { return traits_; }

  Memory allocate(size_t size) override {
    return reinterpret_cast<Memory>(buffers_.emplace_back(make_buffer(0, size)).get());
  }

  std::span<uint8_t> allocate_pinned(size_t size) override {
    cl_mem buffer = buffers_.emplace_back(make_buffer(CL_MEM_ALLOC_HOST_PTR, size)).get();
    return {pinned_.emplace_back(buffer, map(buffer, CL_MAP_READ | CL_MAP_WRITE, 0, size)).second, size};
  }

  Memory allocate_zeroed(size_t size) override {
    Owned<cl_mem> buffer = make_buffer(0, size);
    const cl_uint16 zeros{};
    require_success(cl_.clEnqueueFillBuffer(queue_.get(), buffer.get(), &zeros,
                                            size % sizeof zeros ? 1 : sizeof zeros, 0, size, 0, nullptr,
                                            nullptr),
                    "clEnqueueFillBuffer");
    return reinterpret_cast<Memory>(buffer.release());
  }

  void release(Memory memory) override { cl_.clReleaseMemObject(handle(memory)); }

  void write(Memory dst, size_t offset, std::span<const uint8_t> src) override {
    require_success(cl_.clEnqueueWriteBuffer(queue_.get(), handle(dst), CL_TRUE, offset, src.size(),
                                             src.data(), 0, nullptr, nullptr),
                    traits_.write);
    finish(); // A blocking write only promises that the source may be reused.
  }

  void read(std::span<uint8_t> dst, Memory src, size_t offset) override {
    require_success(cl_.clEnqueueReadBuffer(queue_.get(), handle(src), CL_TRUE, offset, dst.size(),
                                            dst.data(), 0, nullptr, nullptr),
                    traits_.read);
  }

  void copy_async(Memory dst, size_t dst_offset, Memory src, size_t src_offset, size_t size) override {
    require_success(cl_.clEnqueueCopyBuffer(queue_.get(), handle(src), handle(dst), src_offset, dst_offset,
                                            size, 0, nullptr, nullptr),
                    traits_.copy);
  }

  // A queue must be flushed before another waits for its event.
  void copy_in_turn(Memory dst, size_t dst_offset, Memory src, size_t src_offset, size_t size) override {
    if (!other_queue_)
      other_queue_ = make_queue();
    queue_.swap(other_queue_);
    cl_event last = last_copy_.get(), next = nullptr;
    require_success(cl_.clEnqueueCopyBuffer(queue_.get(), handle(src), handle(dst), src_offset, dst_offset,
                                            size, last ? 1 : 0, last ? &last : nullptr, &next),
                    traits_.copy);
    last_copy_.reset(next);
    require_success(cl_.clFlush(queue_.get()), "clFlush");
  }

  void copy_from(RawDevice &other, Memory dst, size_t dst_offset, Memory src, size_t src_offset,
                 size_t size) override {
    auto &from = static_cast<RawOpencl &>(other);
    uint8_t *bytes = from.map(handle(src), CL_MAP_READ, src_offset, size);
    write(dst, dst_offset, {bytes, size});
    require_success(cl_.clEnqueueUnmapMemObject(from.queue_.get(), handle(src), bytes, 0, nullptr, nullptr),
                    "clEnqueueUnmapMemObject");
  }

  void finish() override { require_success(cl_.clFinish(queue_.get()), "clFinish"); }

  void load_kernels() override {
    cl_int code = CL_SUCCESS;
    const char *text = kernels_opencl;
    const Owned<cl_program> program(cl_.clCreateProgramWithSource(context_.get(), 1, &text, nullptr, &code),
                                    cl_.clReleaseProgram);
    require_success(code, "clCreateProgramWithSource");
    require_success(cl_.clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr), "clBuildProgram");
    add1_.reset(cl_.clCreateKernel(program.get(), "add1", &code));
    require_success(code, "clCreateKernel");
    accumulate_.reset(cl_.clCreateKernel(program.get(), "accumulate", &code));
    require_success(code, "clCreateKernel");
  }

  void add1(Memory dst, Memory src, uint64_t count, const ferry_grid &grid) override {
    launch(add1_.get(), grid.blocks[0], grid.threads[0], dst, src, count);
  }

  void accumulate(Memory total, Memory a, Memory b, uint32_t threads) override {
    launch(accumulate_.get(), 1, threads, total, a, b);
  }

private:
  static cl_mem handle(Memory memory) { return reinterpret_cast<cl_mem>(memory); }

  Owned<cl_command_queue> make_queue() {
    cl_int code = CL_SUCCESS;
    Owned<cl_command_queue> queue(cl_.clCreateCommandQueue(context_.get(), device_, 0, &code),
                                  cl_.clReleaseCommandQueue);
    require_success(code, "clCreateCommandQueue");
    return queue;
  }

  Owned<cl_mem> make_buffer(cl_mem_flags flags, size_t size) {
    cl_int code = CL_SUCCESS;
    Owned<cl_mem> buffer(cl_.clCreateBuffer(context_.get(), CL_MEM_READ_WRITE | flags, size, nullptr, &code),
                         cl_.clReleaseMemObject);
    require_success(code, "clCreateBuffer");
    return buffer;
  }

  uint8_t *map(cl_mem buffer, cl_map_flags flags, size_t offset, size_t size) {
    cl_int code = CL_SUCCESS;
    void *host = cl_.clEnqueueMapBuffer(queue_.get(), buffer, CL_TRUE, flags, offset, size, 0, nullptr,
                                        nullptr, &code);
    require_success(code, "clEnqueueMapBuffer");
    return static_cast<uint8_t *>(host);
  }

  // A Memory has the bytes of its cl_mem.
  void launch(cl_kernel function, size_t blocks, size_t threads, auto... arguments) {
    cl_uint index = 0;
    (require_success(cl_.clSetKernelArg(function, index++, sizeof arguments, &arguments), "clSetKernelArg"),
     ...);
    const size_t all = blocks * threads;
    require_success(
        cl_.clEnqueueNDRangeKernel(queue_.get(), function, 1, nullptr, &all, &threads, 0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
  }

  static constexpr Traits traits_{"opencl",
                                  "clEnqueueWriteBuffer",
                                  "clEnqueueReadBuffer",
                                  "clEnqueueCopyBuffer",
                                  /*queues_copies=*/true,
                                  /*shares_pinned_memory=*/false,
                                  "set arguments + enqueue"};
  OpenclApi cl_;
  cl_device_id device_;
  Owned<cl_context> context_{nullptr, cl_.clReleaseContext};
  Owned<cl_command_queue> queue_{nullptr, cl_.clReleaseCommandQueue};
  Owned<cl_command_queue> other_queue_{nullptr, cl_.clReleaseCommandQueue};
  Owned<cl_event> last_copy_{nullptr, cl_.clReleaseEvent};
  std::vector<Owned<cl_mem>> buffers_;
  std::vector<std::pair<cl_mem, uint8_t *>> pinned_;
  Owned<cl_kernel> add1_{nullptr, cl_.clReleaseKernel}, accumulate_{nullptr, cl_.clReleaseKernel};
};

} // namespace

std::unique_ptr<RawDevice> open_raw_opencl(const Device &device) {
  return std::make_unique<RawOpencl>(device);
}

} // namespace cli::bench
