// libgpuarray as an entrant, through its buffer API and with its default settings.
#include "harness/kernel_sources.hpp"
#include "harness/peers.hpp"

#include <gpuarray/buffer.h>
#include <gpuarray/error.h>
#include <gpuarray/types.h>

#include <array>

namespace cli::bench {
namespace {

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define GA_FUNCTION(name) decltype(&::name) name = (decltype(&::name))vendor_symbol("libgpuarray.so.3", #name)

struct Api {
  GA_FUNCTION(gpucontext_props_new);
  GA_FUNCTION(gpucontext_props_cuda_dev);
  GA_FUNCTION(gpucontext_props_opencl_dev);
  GA_FUNCTION(gpucontext_init);
  GA_FUNCTION(gpucontext_deref);
  GA_FUNCTION(gpucontext_error);
  GA_FUNCTION(gpudata_alloc);
  GA_FUNCTION(gpudata_release);
  GA_FUNCTION(gpudata_memset);
  GA_FUNCTION(gpudata_write);
  GA_FUNCTION(gpudata_read);
  GA_FUNCTION(gpudata_move);
  GA_FUNCTION(gpudata_transfer);
  GA_FUNCTION(gpudata_sync);
  GA_FUNCTION(gpukernel_init);
  GA_FUNCTION(gpukernel_release);
  GA_FUNCTION(gpukernel_call);
};

class Gpuarray final : public RawDevice {
public:
  explicit Gpuarray(const Device &device) : opencl_(is_first_of(device, "opencl")) {
    if (!opencl_ && !is_first_of(device, "cuda"))
      throw Unsupported();
    gpucontext_props *properties = nullptr;
    check(ga_.gpucontext_props_new(&properties));
    check(opencl_ ? ga_.gpucontext_props_opencl_dev(properties, 0, 0)
                  : ga_.gpucontext_props_cuda_dev(properties, 0));
    check(ga_.gpucontext_init(&context_, device.driver, properties));
  }

  ~Gpuarray() override {
    if (accumulate_)
      ga_.gpukernel_release(accumulate_);
    for (gpudata *buffer : buffers_)
      ga_.gpudata_release(buffer);
    ga_.gpucontext_deref(context_);
  }

  Traits traits() const override {
    return {"libgpuarray", "gpudata_write", "gpudata_read", "gpudata_move", true, false};
  }

  Memory allocate(size_t size) override {
    return reinterpret_cast<Memory>(buffers_.emplace_back(make(size)));
  }

  Memory allocate_zeroed(size_t size) override {
    gpudata *buffer = make(size);
    check(ga_.gpudata_memset(buffer, 0, 0));
    return reinterpret_cast<Memory>(buffer);
  }

  void release(Memory memory) override { ga_.gpudata_release(handle(memory)); }

  void write(Memory dst, size_t offset, std::span<const uint8_t> src) override {
    check(ga_.gpudata_write(handle(dst), offset, src.data(), src.size()));
    check(ga_.gpudata_sync(handle(dst)));
  }

  void read(std::span<uint8_t> dst, Memory src, size_t offset) override {
    check(ga_.gpudata_read(dst.data(), handle(src), offset, dst.size()));
  }

  void copy_async(Memory dst, size_t dst_offset, Memory src, size_t src_offset, size_t size) override {
    check(ga_.gpudata_move(handle(dst), dst_offset, handle(src), src_offset, size));
  }

  void copy_from(RawDevice &, Memory dst, size_t dst_offset, Memory src, size_t src_offset,
                 size_t size) override {
    check(ga_.gpudata_transfer(handle(dst), dst_offset, handle(src), src_offset, size));
    check(ga_.gpudata_sync(handle(dst)));
  }

  // It can wait only for a buffer, so fills of released ones may still be running.
  void finish() override {
    for (gpudata *buffer : buffers_)
      check(ga_.gpudata_sync(buffer));
  }

  void load_kernels() override {
    if (!opencl_)
      throw Unsupported();
    const std::array<int, 3> types{GA_BUFFER, GA_BUFFER, GA_BUFFER};
    const char *text = kernels_opencl;
    int code = GA_NO_ERROR;
    accumulate_ = ga_.gpukernel_init(context_, 1, &text, nullptr, "accumulate", types.size(), types.data(),
                                     GA_USE_OPENCL, &code, nullptr);
    check(code);
  }

  void accumulate(Memory total, Memory a, Memory b, uint32_t threads) override {
    const size_t blocks = 1, block = threads;
    std::array<void *, 3> arguments{handle(total), handle(a), handle(b)};
    check(ga_.gpukernel_call(accumulate_, 1, &blocks, &block, 0, arguments.data()));
  }

private:
  static gpudata *handle(Memory memory) { return reinterpret_cast<gpudata *>(memory); }

  void check(int code) const {
    if (code != GA_NO_ERROR)
      throw std::runtime_error(std::string("libgpuarray: ") + ga_.gpucontext_error(context_, code));
  }

  gpudata *make(size_t size) {
    int code = GA_NO_ERROR;
    gpudata *buffer = ga_.gpudata_alloc(context_, size, nullptr, 0, &code);
    check(code);
    return buffer;
  }

  const Api ga_;
  const bool opencl_;
  gpucontext *context_ = nullptr;
  gpukernel *accumulate_ = nullptr;
  std::vector<gpudata *> buffers_;
};

} // namespace

std::unique_ptr<RawDevice> open_gpuarray(const Device &device) { return std::make_unique<Gpuarray>(device); }

} // namespace cli::bench
