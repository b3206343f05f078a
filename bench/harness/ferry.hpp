// gpuferry as an entrant.
#pragma once

#include "harness/job.hpp"
#include "harness/kernel_sources.hpp"
#include "harness/null_driver.hpp"

#include <array>

namespace cli::bench {

/// Of a pinned buffer, or a wrap.
inline std::span<uint8_t> host_bytes(const Buffer &buffer) {
  void *start = nullptr;
  require(ferry_buffer_host_pointer(buffer.get(), &start));
  return {static_cast<uint8_t *>(start), ferry_buffer_size(buffer.get())};
}

/// Fills it on its device, so that no byte crosses from the host.
inline void wipe(ferry_buffer *buffer) {
  const size_t size = ferry_buffer_size(buffer);
  require(ferry_buffer_fill_async(buffer, 0, size, &wiped_byte, sizeof wiped_byte, nullptr));
  require(ferry_buffer_sync(buffer, 0, size, FERRY_IN));
}

class Ferry final : public RawDevice {
public:
  Ferry(const Device &device, uint32_t flags)
      : has_no_compiler_(does_nothing(device)),
        context_(make_context(device, flags)), streams_{make_stream(context_), make_stream(context_)} {}

  Traits traits() const override {
    return {"gpuferry", "ferry_buffer_write", "ferry_buffer_read", "ferry_buffer_copy_async", true, false};
  }

  Memory allocate(size_t size) override {
    return reinterpret_cast<Memory>(buffers_.emplace_back(make_buffer(context_, size)).get());
  }

  std::span<uint8_t> allocate_pinned(size_t size) override {
    return host_bytes(buffers_.emplace_back(make_buffer(context_, size, FERRY_BUFFER_PINNED)));
  }

  Memory allocate_zeroed(size_t size) override {
    ferry_buffer *buffer = nullptr;
    require(ferry_buffer_alloc_async(context_.get(), size, FERRY_BUFFER_ZERO, stream(), &buffer));
    return reinterpret_cast<Memory>(buffer);
  }

  void release(Memory memory) override { ferry_buffer_release(handle(memory)); }

  void write(Memory dst, size_t offset, std::span<const uint8_t> src) override {
    require(ferry_buffer_write(handle(dst), offset, src.data(), src.size()));
  }

  void read(std::span<uint8_t> dst, Memory src, size_t offset) override {
    require(ferry_buffer_read(dst.data(), handle(src), offset, dst.size()));
  }

  void write_async(Memory dst, size_t offset, std::span<const uint8_t> src) override {
    require(ferry_buffer_write_async(handle(dst), offset, src.data(), src.size(), stream()));
  }

  void copy_async(Memory dst, size_t dst_offset, Memory src, size_t src_offset, size_t size) override {
    require(ferry_buffer_copy_async(handle(dst), dst_offset, handle(src), src_offset, size, stream()));
  }

  void copy_in_turn(Memory dst, size_t dst_offset, Memory src, size_t src_offset, size_t size) override {
    std::swap(streams_[0], streams_[1]);
    copy_async(dst, dst_offset, src, src_offset, size);
  }

  void copy_from(RawDevice &, Memory dst, size_t dst_offset, Memory src, size_t src_offset,
                 size_t size) override {
    require(ferry_buffer_copy(handle(dst), dst_offset, handle(src), src_offset, size));
  }

  void finish() override {
    for (const Stream &each : streams_)
      require(ferry_stream_sync(each.get()));
  }

  void load_kernels() override {
    add1_ = load("add1");
    accumulate_ = load("accumulate");
  }

  void add1(Memory dst, Memory src, uint64_t count, const ferry_grid &grid) override {
    const size_t size = count * sizeof(uint32_t);
    const std::array args{ferry_arg_range(handle(dst), 0, size, FERRY_OUT),
                          ferry_arg_range(handle(src), 0, size, FERRY_IN),
                          ferry_arg_value(&count, sizeof count)};
    require(ferry_kernel_launch(add1_.get(), &grid, args.data(), args.size(), stream()));
  }

  void accumulate(Memory total, Memory a, Memory b, uint32_t threads) override {
    const ferry_grid grid = ferry_grid_for(threads, threads);
    const std::array args{ferry_arg_inout(handle(total)), ferry_arg_in(handle(a)), ferry_arg_in(handle(b))};
    require(ferry_kernel_launch(accumulate_.get(), &grid, args.data(), args.size(), stream()));
  }

  ferry_grid add1_grid(uint64_t count) const { return grid_for(add1_, count); }
  const Context &context() const { return context_; }
  static ferry_buffer *handle(Memory memory) { return reinterpret_cast<ferry_buffer *>(memory); }
  ferry_stream *stream() const { return streams_[0].get(); }

private:
  Kernel load(const char *entry) const {
    if (!has_no_compiler_)
      return make_kernel(context_, kernels_portable, entry);
    const ferry_kernel_source source{
        sizeof source, FERRY_SOURCE_BINARY, kernels_ptx, sizeof kernels_ptx, entry, nullptr};
    ferry_kernel *kernel = nullptr;
    require(ferry_kernel_make(context_.get(), &source, &kernel));
    return Kernel(kernel);
  }

  const bool has_no_compiler_;
  const Context context_;
  std::vector<Buffer> buffers_;
  Kernel add1_, accumulate_;
  std::array<Stream, 2> streams_;
};

inline std::unique_ptr<RawDevice> open_ferry(const Device &device, uint32_t context_flags = 0) {
  return std::make_unique<Ferry>(device, context_flags);
}

} // namespace cli::bench
