// Kernels and the process around them: its compiler, its cores, its memory and its end.
#include "process/case.hpp"
#include "process/inspect.hpp"
#include "support/arrays.hpp"
#include "support/kernels.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <thread>

using namespace ferry::test;

PROCESS_CASE(missing_compiler_is_explained) {
  const auto expect_refusal = [](const char *variable, const char *setting, const char *part) {
    in_child(_exit, [&] {
      setenv(variable, setting, 1);
      expect_status(try_make_kernel(make_ctx("host"), add1_source, "add1", Kernel().out()),
                    FERRY_ERR_UNSUPPORTED, "a kernel with no compiler");
      expect_contains(ferry_last_error(), part);
      use_device("host");
    });
  };
  expect_refusal("PATH", "/no/such/folder", "need a C compiler");
  expect_refusal("FERRY_CC", "cc -O2", "FERRY_CC=\"cc -O2\"");
}

PROCESS_CASE(compiling_survives_the_applications_habits) {
  const Folder scratch;
  setenv("FERRY_CACHE_BYTES", "0", 1);
  setenv("TMPDIR", scratch.path.c_str(), 1);
  std::signal(SIGCHLD, SIG_IGN);
  use_kernel("host", 1);
  expect_status(try_make_kernel(make_ctx("host"), "oops", "add1", Kernel().out()), FERRY_ERR_COMPILE,
                "a bad source");
  const char *const greedy =
      "FERRY_KERNEL void greedy(int32_t at) { volatile char room[1 << 20]; room[at] = 1; }";
  expect_status(try_make_kernel(make_ctx("host"), greedy, "greedy", Kernel().out()), FERRY_ERR_COMPILE,
                "a frame that overruns its stack");
  expect(std::filesystem::is_empty(scratch.path), "the compiler's files were left behind");
  setenv("TMPDIR", "/no/such/folder", 1);
  use_kernel("host", 2);
}

PROCESS_CASE(lack_of_descriptors_is_explained) {
  const Ctx ctx = make_ctx(arguments.at(0));
  make_kernel(ctx, add1_source, "add1");
  const rlimit few{256, 256};
  expect(setrlimit(RLIMIT_NOFILE, &few) == 0, "setrlimit");
  std::vector<int> held;
  for (int descriptor = 0; (descriptor = open("/dev/null", O_RDONLY)) >= 0;)
    held.push_back(descriptor);
  for (const std::string &source :
       {std::string(add1_source), add1_source + ("//" + std::to_string(getpid()))}) {
    for (int spare = 0; spare < 2; ++spare) { // From the cache and not, with none left and with one.
      if (try_make_kernel(ctx, source, "add1", Kernel().out()) == FERRY_OK)
        expect(spare != 0, "a kernel was made with no descriptor");
      expect_contains(ferry_last_error(), "Too many open files");
      expect(!std::strstr(ferry_last_error(), "damaged"), ferry_last_error());
      if (spare == 0)
        close(held.back());
      else
        held.back() = open("/dev/null", O_RDONLY);
    }
  }
  for (const int descriptor : held)
    close(descriptor);
  use_kernel(arguments.at(0));
}

PROCESS_CASE(deep_source_on_a_small_stack) {
  const auto make = [](void *) -> void * {
    std::string source = "FERRY_CONSTANT int x = ";
    for (int level = 0; level < 240; ++level)
      source += "min(";
    expect_status(try_make_kernel(make_ctx("host"), source, "k", Kernel().out()), FERRY_ERR_COMPILE,
                  "a deep source");
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread;
  expect(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 384 * KiB) == 0 &&
             pthread_create(&thread, &attributes, make, nullptr) == 0 && pthread_join(thread, nullptr) == 0,
         "a thread");
  pthread_attr_destroy(&attributes);
}

/// Every thread that the library and the vendor start would inherit the mode.
PROCESS_CASE(first_kernel_sets_no_float_mode) {
  std::fesetround(FE_UPWARD);
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); // Subnormals are flushed, and read as zero.
#endif
  constexpr size_t count = 64 * size_t{usual_block};
  std::vector<uint32_t> bits(2 * count);
  const Ctx ctx = make_ctx(arguments.at(0));
  const Kernel kernel = make_kernel(ctx, R"(
    FERRY_KERNEL void k(FERRY_GLOBAL float *out, float one) {
      out[2 * ferry_global_id(0)] = one + 0x1p-30f;
      out[2 * ferry_global_id(0) + 1] = one * 0x1p-149f;
    })",
                                    "k");
  launch(kernel, count, {host(bits, FERRY_OUT), value(1.0F)}, nullptr);
  must(ferry_ctx_sync(ctx));
  for (size_t index = 0; index < count; ++index)
    expect(bits[2 * index] == 0x3F800000 && bits[2 * index + 1] == 1, "a thread has the caller's mode");
}

/// Each block waits until all have started, which only a core for each can bring about.
PROCESS_CASE(host_kernels_use_every_core) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) < 2)
    skip("there is only one core");
  std::vector<uint32_t> started(1);
  const Ctx ctx = make_ctx("host");
  const Kernel kernel = make_kernel(ctx, R"(
    FERRY_KERNEL void meet(FERRY_GLOBAL uint32_t *started) {
      ferry_atomic_add_u32(started, ferry_local_id(0) == 0);
      while (ferry_atomic_add_u32(started, 0) != ferry_block_count(0)) {}
    })",
                                    "meet");
  launch(kernel, uint64_t{usual_block} * CPU_COUNT(&cores), {host(started, FERRY_INOUT)}, nullptr);
  expect_status(ferry_event_wait(record(default_stream(ctx)), std::chrono::nanoseconds(patience).count()),
                FERRY_OK, "a block for each core");
}

/// PoCL compiles when a launch comes to run, unless its own cache has the code. Each child leaves at
/// another stage of that.
PROCESS_CASE(leave_with_kernels_queued) {
  constexpr uint64_t count = 4 * KiB;
  for (const int milliseconds : {0, 1, 3, 10, 30}) {
    const Folder cache;
    setenv("POCL_CACHE_DIR", cache.path.c_str(), 1);
    in_child(std::exit, [&] {
      static const Rig *const rig = new Rig(arguments.at(0), count * sizeof(int32_t));
      const Kernel add1 = make_kernel(rig->ctx, add1_source, "add1");
      for (int round = 0; round < 200; ++round)
        launch(add1, count, {ferry_arg_out(rig->spare), ferry_arg_in(rig->buffer), value(count)},
               rig->stream);
      std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    });
  }
}

/// With staging forced, even PoCL takes the built-in kernels, and library threads launch some of them.
PROCESS_CASE(leave_with_arrays_queued) {
  const Array matrix{FERRY_F32, {64, 64}}, transposed{FERRY_F32, {64, 64}, {4, 256}};
  for (const int milliseconds : {0, 3, 30}) {
    const Folder cache;
    setenv("POCL_CACHE_DIR", cache.path.c_str(), 1);
    in_child(std::exit, [&] {
      static const Rig *const rig = new Rig(arguments.at(0), matrix.end());
      static const Rig *const host = new Rig("host", matrix.end());
      std::vector<ferry_copy> pages;
      for (size_t at = 0; at < rig->size; at += 256)
        pages.push_back({rig->buffer, at, host->buffer, at / 2, 128});
      for (int round = 0; round < 200; ++round) {
        must(ferry_buffer_copy_batch_async(pages.data(), pages.size(), rig->other));
        must(copy_array(rig->spare, matrix, rig->buffer, transposed, rig->stream));
        must(
            copy_array(host->buffer, {FERRY_F32, {512}}, rig->spare, {FERRY_F32, {512}, {32}}, host->stream));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    });
  }
}

PROCESS_CASE(kernels_leave_nothing_behind) {
  const auto churn = [&] {
    for (int round = 0; round < 20; ++round)
      use_kernel(arguments.at(0));
  };
  churn();
  const size_t descriptors = open_descriptors();
  churn();
  // A library thread that is naming a new one has a file open for a moment.
  expect(eventually([&] { return open_descriptors() <= descriptors; }), "descriptors are left open");
  const auto unloaded = [] { return mappings().find("gpuferry-kernel") == std::string::npos; };
  expect(eventually(unloaded), "a released kernel is still loaded");
}
