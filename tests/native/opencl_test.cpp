// An application's OpenCL contexts, queues and memory, adopted. It uses the first platform.
#include "adopted_poison.hpp"
#include "shaped_copies.hpp"

#include <CL/cl.h>
#include <CL/cl_ext.h>

using namespace ferry::test;

#define CL(call) REQUIRE((call) == CL_SUCCESS)
#define APPLICATION_TEST(...) TEST_CASE_METHOD(Application, __VA_ARGS__)

namespace {

ferry_status try_adopt(ferry_ctx *ctx, void *native, size_t size, uint32_t flags = 0) {
  const auto never = [](void *) { std::abort(); };
  return ferry_buffer_adopt(ctx, native, size, flags, never, nullptr, Buffer().out());
}

bool is_waiting(ferry_event *event) { return ferry_event_wait(event, 5'000'000) == FERRY_ERR_TIMEOUT; }

/// One context for all the platform's devices, with a queue on the last and a buffer that holds a pattern.
struct Application {
  static constexpr size_t size = 64 * KiB;

  Application() {
    cl_uint count = 0;
    CL(clGetPlatformIDs(1, &platform, nullptr));
    CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count));
    members.resize(count);
    CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, members.data(), nullptr));
    device = members.back();
    context = clCreateContext(nullptr, count, members.data(), nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
    memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, pattern(size).data(), nullptr);
    REQUIRE(memory != nullptr);
    must(ferry_ctx_adopt_opencl(context, device, ctx.out()));
    own = make_stream(ctx);
    spare = alloc(ctx, size, FERRY_BUFFER_ZERO);
    must(ferry_ctx_sync(ctx));
  }

  ~Application() {
    CHECK_OK(ferry_ctx_sync(ctx));
    own.reset(), spare.reset(), ctx.reset();
    CHECK(clFinish(queue) == CL_SUCCESS);
    CHECK(clReleaseMemObject(memory) == CL_SUCCESS);
    CHECK(clReleaseCommandQueue(queue) == CL_SUCCESS);
    CHECK(clReleaseContext(context) == CL_SUCCESS);
  }

  Bytes read(cl_mem buffer) const {
    Bytes bytes(size);
    CL(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, bytes.data(), 0, nullptr, nullptr));
    return bytes;
  }

  /// Every kind of work on USM or SVM, from a start that is aligned to nothing.
  void exercise(void *allocation) const {
    Releases releases;
    auto *const start = static_cast<uint8_t *>(allocation) + 3;
    const size_t length = size - 3;
    const Buffer buffer = adopt(ctx, start, length, FERRY_BUFFER_USM, &releases);
    const Buffer inner = adopt(ctx, start + 101, 1000, FERRY_BUFFER_USM, &releases);
    CHECK(ferry_buffer_flags(buffer) == FERRY_BUFFER_USM);
    CHECK(native_of(view(buffer, 101, 1)) == native_of(inner));
    CHECK(overlaps(view(buffer, 101, 1), inner));
    CHECK_FALSE(overlaps(view(buffer, 0, 101), inner));

    const Bytes unit = pattern(16, 2);
    Bytes expected = pattern(length);
    Gate gate(own, {arg(buffer, FERRY_OUT)});
    CHECK_OK(ferry_buffer_write_async(buffer, 0, expected.data(), length, own));
    CHECK_OK(ferry_buffer_fill_async(inner, 5, 160, unit.data(), unit.size(), nullptr));
    CHECK_OK(ferry_buffer_copy_async(inner, 0, buffer, 0, 1000, nullptr)); // They overlap.
    CHECK_OK(ferry_buffer_copy_async(buffer, 5000, inner, 0, 1000, nullptr));
    CHECK(is_waiting(record(inner, FERRY_IN, 0, 1)));
    gate.open();
    const Bytes got = download(buffer);
    expected = patched(expected, 106, repeated(unit, 160));
    expected = patched(patched(expected, 101, slice(expected, 0, 1000)), 5000, slice(expected, 0, 1000));
    CHECK_BYTES(got, expected);

    for (const char *to : {"opencl:0", "host"}) {
      const Buffer far = alloc(make_ctx(to), length);
      CHECK_OK(ferry_buffer_copy(far, 0, buffer, 0, length));
      CHECK_BYTES(download(far), expected);
      fill(buffer, 0, own);
      CHECK_OK(ferry_buffer_copy(buffer, 0, far, 0, length));
    }

    check_shaped_copies(buffer, nullptr);
    check_shaped_copies(view(buffer, 13, 40 * KiB), adopt_stream(ctx, queue)); // That one is aligned.

    const Buffer numbers = view(buffer, 9, 400), result = view(spare, 4, 400);
    const std::string native_source = "kernel void add1(global int *dst, global const int *src, ulong n) {"
                                      "  size_t i = get_global_id(0); if (i < n) dst[i] = src[i] + 1; }";
    for (const Kernel &add1 : {make_kernel(ctx, add1_source, "add1"),
                               make_kernel(ctx, native_source, "add1", {}, FERRY_SOURCE_NATIVE)}) {
      upload(numbers, bytes_of(counting(100)));
      launch(add1, 100, {ferry_arg_out(result), ferry_arg_in(numbers), value(uint64_t{100})}, own);
      launch(add1, 100, {ferry_arg_out(numbers), ferry_arg_in(result), value(uint64_t{100})}, nullptr);
      CHECK(download_as<int32_t>(numbers) == counting(100, 2));
    }
  }

  cl_platform_id platform = nullptr;
  std::vector<cl_device_id> members;
  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  cl_mem memory = nullptr;
  Ctx ctx;
  Stream own;
  Buffer spare;
};

/// Holds the application's queue until it is ended or destroyed.
class LongKernel {
public:
  LongKernel(cl_context context, cl_command_queue queue) : event_(clCreateUserEvent(context, nullptr)) {
    CL(clEnqueueBarrierWithWaitList(queue, 1, &event_, nullptr));
  }
  LongKernel(const LongKernel &) = delete;
  ~LongKernel() { end(); }

  void end() {
    if (cl_event event = std::exchange(event_, nullptr)) {
      clSetUserEventStatus(event, CL_COMPLETE);
      clReleaseEvent(event);
    }
  }

private:
  cl_event event_;
};

} // namespace

APPLICATION_TEST("each device of a cl_context has one context") {
  Ctx again, first;
  REQUIRE_OK(ferry_ctx_adopt_opencl(context, device, again.out()));
  CHECK(again.get() == ctx.get());
  CHECK(native_of(ctx) == context);
  CHECK(device_info(ctx).ordinal == members.size() - 1);
  CHECK_STATUS(ferry_ctx_adopt_opencl(context, &again, Ctx().out()), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_ctx_adopt_opencl(context, nullptr, Ctx().out()),
               members.size() == 1 ? FERRY_OK : FERRY_ERR_INVALID);
  if (members.size() == 1)
    return;
  REQUIRE_OK(ferry_ctx_adopt_opencl(context, members[0], first.out()));
  CHECK(first.get() != ctx.get());
  CHECK_STATUS(ferry_stream_adopt(first, queue, nullptr, nullptr, Stream().out()),
               FERRY_ERR_CONTEXT_MISMATCH);
  const Buffer taken = adopt(ctx, memory, size);
  CHECK_STATUS(try_adopt(first, memory, size), FERRY_ERR_CONTEXT_MISMATCH);
}

APPLICATION_TEST("a sub-device's context goes by its parent's name") {
  const cl_device_partition_property one_unit[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1,
                                                   CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0};
  cl_device_id part = nullptr;
  if (const cl_int code = clCreateSubDevices(device, one_unit, 1, &part, nullptr)) {
    WARN("skipped: clCreateSubDevices gave " << code);
    return;
  }
  cl_context divided = clCreateContext(nullptr, 1, &part, nullptr, nullptr, nullptr);
  {
    Ctx adopted;
    REQUIRE_OK(ferry_ctx_adopt_opencl(divided, nullptr, adopted.out()));
    CHECK(std::string(device_info(adopted).name) == device_info(ctx).name);
    CHECK_BYTES(download(alloc(adopted, 9, FERRY_BUFFER_ZERO)), Bytes(9));
    CHECK_OK(ferry_ctx_sync(adopted));
  }
  CL(clReleaseContext(divided));
  CL(clReleaseDevice(part));
}

APPLICATION_TEST("a cl_mem and its sub-buffer are the same bytes, and come back as they went") {
  const cl_buffer_region region{4 * KiB, 4 * KiB};
  cl_mem part = clCreateSubBuffer(memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
  {
    Releases releases;
    const Buffer whole = adopt(ctx, memory, size, 0, &releases), inner = adopt(ctx, part, 400, 0, &releases);
    size_t offset = 0;
    CHECK(native_of(inner, &offset) == memory);
    CHECK(offset == region.origin);
    CHECK_STATUS(try_adopt(ctx, part, region.size + 1), FERRY_ERR_RANGE);
    const Kernel add1 = make_kernel(ctx, add1_source, "add1");
    const Bytes numbers = bytes_of(counting(100));
    Gate gate(own, {arg(whole, FERRY_OUT)});
    CHECK_OK(ferry_buffer_write_async(whole, region.origin, numbers.data(), numbers.size(), own));
    launch(add1, 100, {ferry_arg_inout(inner), ferry_arg_in(inner), value(uint64_t{100})}, nullptr);
    CHECK_OK(ferry_buffer_copy_async(whole, region.origin + 4, inner, 0, 400, nullptr));
    gate.open();
    CHECK_OK(ferry_buffer_sync(inner, 0, 400, FERRY_IN));
  }
  const Bytes added = bytes_of(counting(100, 1));
  CHECK_BYTES(read(memory), patched(patched(pattern(size), region.origin, added), region.origin + 4, added));
  CL(clReleaseMemObject(part));
}

APPLICATION_TEST("a sub-buffer overlaps its part of the parent, and a cl_mem the memory it was made over") {
  Bytes host(size);
  cl_mem over_host = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, host.data(), nullptr);
  const cl_buffer_region region{4 * KiB, 4 * KiB};
  for (cl_mem parent : {memory, over_host}) {
    cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
    {
      Releases releases;
      const Buffer whole = adopt(ctx, parent, size, 0, &releases),
                   inner = adopt(ctx, part, 400, 0, &releases);
      CHECK(overlaps(inner, view(whole, region.origin + 399, 1)));
      CHECK_FALSE(overlaps(inner, view(whole, region.origin + 400, 1)));
      CHECK_FALSE(overlaps(inner, view(whole, 0, region.origin)));
      CHECK_FALSE(overlaps(whole, spare));
      CHECK(overlaps(inner, wrap(ctx, &host[region.origin], 1)) == (parent == over_host));
      CHECK_FALSE(overlaps(inner, wrap(ctx, host.data(), region.origin)));
    }
    CL(clReleaseMemObject(part));
  }
  CL(clReleaseMemObject(over_host));
}

APPLICATION_TEST("strided and batched copies run on an adopted queue and cl_mem") {
  check_shaped_copies(adopt(ctx, memory, size), adopt_stream(ctx, queue));
}

APPLICATION_TEST("a cl_mem that the host may not access takes every kind of copy") {
  const cl_mem_flags flags = GENERATE(CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_READ_ONLY, CL_MEM_HOST_WRITE_ONLY);
  cl_mem restricted = clCreateBuffer(context, flags, size, nullptr, nullptr);
  check_shaped_copies(adopt(ctx, restricted, size), nullptr);
  CL(clReleaseMemObject(restricted));
}

APPLICATION_TEST("the owner may release its objects while the library uses them") {
  cl_command_queue brief_queue = clCreateCommandQueue(context, device, 0, nullptr);
  cl_mem brief = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, pattern(size, 5).data(), nullptr);
  static std::atomic<bool> destroyed;
  destroyed = false;
  CL(clSetMemObjectDestructorCallback(
      brief, [](cl_mem, void *) { destroyed = true; }, nullptr));
  Stream adopted = adopt_stream(ctx, brief_queue);
  Buffer buffer = adopt(ctx, brief, size);
  CL(clReleaseCommandQueue(brief_queue));
  CL(clReleaseMemObject(brief));
  Gate gate(adopted);
  copy_all(spare, buffer, adopted);
  buffer.reset(), adopted.reset();
  CHECK_FALSE(destroyed);
  gate.open();
  CHECK_BYTES(download(spare), pattern(size, 5));
  CHECK(eventually([] { return destroyed.load(); }));
}

APPLICATION_TEST("a sync ends the poison of a cl_mem that has no buffer left") {
  call(own, [](ferry_status) { return FERRY_ERR_DRIVER; }, {arg(adopt(ctx, memory, size), FERRY_OUT)});
  CHECK_STATUS(ferry_stream_sync(own), FERRY_ERR_DRIVER);
  CHECK_BYTES(download(adopt(ctx, memory, size)), pattern(size));
}

APPLICATION_TEST("a cl_mem's poison outlives its adoption") {
  check_poison_outlives_adoption(ctx, memory, size);
}

APPLICATION_TEST("what cannot be adopted is refused, with the way out") {
  const Ctx other = make_ctx("opencl:0");
  CHECK_STATUS(try_adopt(other, memory, size), FERRY_ERR_CONTEXT_MISMATCH);
  CHECK_LAST_ERROR("ferry_ctx_adopt_opencl");
  CHECK_STATUS(ferry_stream_adopt(other, queue, nullptr, nullptr, Stream().out()),
               FERRY_ERR_CONTEXT_MISMATCH);
  CHECK_STATUS(ferry_stream_adopt(ctx, nullptr, nullptr, nullptr, Stream().out()), FERRY_ERR_INVALID);
  CHECK_STATUS(try_adopt(ctx, memory, size + 1), FERRY_ERR_RANGE);
  CHECK_STATUS(try_adopt(ctx, memory, size, FERRY_BUFFER_PINNED), FERRY_ERR_INVALID);

  cl_command_queue unordered =
      clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
  CHECK_STATUS(ferry_stream_adopt(ctx, unordered, nullptr, nullptr, Stream().out()), FERRY_ERR_UNSUPPORTED);
  CHECK_LAST_ERROR("in-order");
  CL(clReleaseCommandQueue(unordered));

  const cl_image_format format{CL_RGBA, CL_UNORM_INT8};
  cl_image_desc shape{};
  shape.image_type = CL_MEM_OBJECT_IMAGE2D;
  shape.image_width = shape.image_height = 4;
  cl_mem image = clCreateImage(context, 0, &format, &shape, nullptr, nullptr);
  CHECK_STATUS(try_adopt(ctx, image, 1), FERRY_ERR_UNSUPPORTED);
  CL(clReleaseMemObject(image));
}

APPLICATION_TEST("the owner's earlier work comes before every kind of call on its queue") {
  const Stream adopted = adopt_stream(ctx, queue);
  const Buffer buffer = adopt(ctx, memory, size), far = alloc(make_ctx("opencl:0"), size);
  const uint8_t kind = GENERATE(1, 2, 3, 4);
  CAPTURE(int{kind});
  fill(spare, 0, adopted); // So that the queue's last command is the library's, and has a fence.
  LongKernel kernel(context, queue);
  CL(clEnqueueFillBuffer(queue, memory, &kind, 1, 0, size, 0, nullptr, nullptr));
  if (kind == 3)
    CHECK_OK(ferry_stream_wait(own, record(adopted)));
  if (kind == 4)
    CHECK_OK(Bracket(adopted, {arg(buffer, FERRY_INOUT)}).end());
  ferry_buffer *result = kind == 2 ? far.get() : spare.get(); // That copy is the CPU's.
  copy_all(result, buffer, kind < 3 ? adopted.get() : own.get());
  CHECK(is_waiting(record(result, FERRY_IN, 0, size)));
  kernel.end();
  CHECK_BYTES(download(result), Bytes(size, kind));
}

APPLICATION_TEST("the library's work does not wait for the owner's later work, even if it was held back") {
  const Stream adopted = adopt_stream(ctx, queue);
  const Buffer second = alloc(ctx, size);
  Gate gate(own, {arg(GENERATE(false, true) ? spare : second, FERRY_OUT)});
  fill(spare, 5, adopted);
  const Event filled = record(spare, FERRY_IN, 0, size);
  const LongKernel later(context, queue);
  gate.open();
  CHECK_OK(ferry_event_wait(filled, std::chrono::nanoseconds(patience).count()));
}

APPLICATION_TEST("foreign work in a bracket runs between two asynchronous copies") {
  const Stream middle = GENERATE(true, false) ? make_stream(ctx) : adopt_stream(ctx, queue);
  const Stream out = make_stream(ctx);
  auto *const native = static_cast<cl_command_queue>(native_of(middle));
  const Buffer result = alloc(ctx, size, FERRY_BUFFER_ZERO);
  const Bytes sent = pattern(size, 3);
  Bytes got(size);
  fill(result, 1, middle);

  Bracket stall(own, {});
  LongKernel before(context, static_cast<cl_command_queue>(native_of(own)));
  CHECK_OK(stall.end());
  CHECK_OK(ferry_buffer_write_async(spare, 0, sent.data(), size, own));
  Bracket bracket(middle, {arg(spare, FERRY_IN), arg(result, FERRY_OUT)});
  CL(clEnqueueCopyBuffer(native, static_cast<cl_mem>(native_of(spare)),
                         static_cast<cl_mem>(native_of(result)), 0, 0, size, 0, nullptr, nullptr));
  LongKernel during(context, native);
  CHECK_OK(bracket.end());
  CHECK_OK(ferry_buffer_read_async(got.data(), result, 0, size, out));
  CHECK(is_waiting(record(out)));
  before.end();
  CHECK(is_waiting(record(out)));
  during.end();
  CHECK_OK(ferry_stream_sync(out));
  CHECK_BYTES(got, sent);
}

APPLICATION_TEST("SVM takes copies, fills and kernels") {
  void *allocation = clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0);
  REQUIRE(allocation != nullptr);
  exercise(allocation);
  clSVMFree(context, allocation);
}

APPLICATION_TEST("device, shared and host USM take copies, fills and kernels", "[.usm]") {
#define EXTENSION(name) reinterpret_cast<name##_fn>(clGetExtensionFunctionAddressForPlatform(platform, #name))
  REQUIRE(EXTENSION(clDeviceMemAllocINTEL) != nullptr);
  for (void *allocation : {EXTENSION(clDeviceMemAllocINTEL)(context, device, nullptr, size, 0, nullptr),
                           EXTENSION(clSharedMemAllocINTEL)(context, device, nullptr, size, 0, nullptr),
                           EXTENSION(clHostMemAllocINTEL)(context, nullptr, size, 0, nullptr)}) {
    REQUIRE(allocation != nullptr);
    exercise(allocation);
    CHECK_STATUS(try_adopt(ctx, static_cast<char *>(allocation) + 1, size, FERRY_BUFFER_USM),
                 FERRY_ERR_RANGE);
    CL(EXTENSION(clMemBlockingFreeINTEL)(context, allocation));
  }
}
