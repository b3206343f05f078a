// The library's threads: what they inherit, when they end, and what happens when none can start.
#include "process/case.hpp"
#include "process/inspect.hpp"
#include "support/kernels.hpp"
#include "support/native.hpp"
#include "support/task.hpp"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <fstream>
#include <set>
#include <thread>

using namespace ferry::test;

namespace {

void on_library_thread(const Rig &rig, const std::function<void()> &body) {
  call(rig.stream, [&](ferry_status) { return body(), FERRY_OK; });
  must(ferry_stream_sync(rig.stream));
}

/// Of the calling thread, or of the one with that id.
std::vector<int> allowed_cpus(pid_t thread = 0) {
  cpu_set_t set;
  std::vector<int> cpus;
  if (sched_getaffinity(thread, sizeof set, &set) == 0)
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
      if (CPU_ISSET(cpu, &set))
        cpus.push_back(cpu);
  return cpus;
}

std::vector<int> several_cpus() {
  std::vector<int> cpus = allowed_cpus();
  if (cpus.size() < 2)
    skip("the process has only one CPU");
  return cpus;
}

void expect_library_runs_on(const std::vector<int> &cpus) {
  const Rig rig("host", 32 * MiB);
  copy_all(rig.spare, rig.buffer, rig.stream);
  on_library_thread(rig, [&] { expect(allowed_cpus() == cpus, "a host function has other CPUs"); });
  for (const ThreadStatus &thread : library_threads()) {
    const std::vector<int> own = allowed_cpus(std::stoi(thread.id));
    expect(own.empty() || own == cpus, thread.name + " has other CPUs"); // Empty: it has just ended.
  }
}

void block_only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(SIG_SETMASK, &set, nullptr);
}

/// User code that must find SIGUSR1 or SIGUSR2 blocked, and not the other.
struct MaskCheck {
  static void run(void *user) {
    auto &check = *static_cast<MaskCheck *>(user);
    sigset_t set;
    pthread_sigmask(SIG_SETMASK, nullptr, &set);
    for (const int signal : {SIGUSR1, SIGUSR2, SIGINT})
      expect((sigismember(&set, signal) == 1) == (signal == check.blocked), check.name + " has another mask");
    check.ran = true;
  }
  void wait() const {
    expect(eventually([this] { return ran.load(); }), name + " did not run");
  }

  std::string name;
  int blocked;
  std::atomic<bool> ran = false;
};

/// Leaves room for small allocations, and for that many more stacks of 8 MiB.
class ThreadShortage {
public:
  explicit ThreadShortage(size_t stacks) {
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit low{pages * getpagesize() + stacks * 8 * MiB + 6 * MiB, before_.rlim_max};
    expect(setrlimit(RLIMIT_AS, &low) == 0, "setrlimit");
  }
  ThreadShortage(const ThreadShortage &) = delete;
  ~ThreadShortage() { setrlimit(RLIMIT_AS, &before_); }

private:
  rlimit before_{};
};

ferry_status count_run(void *runs, ferry_status) {
  ++*static_cast<std::atomic<int> *>(runs);
  return FERRY_OK;
}

} // namespace

PROCESS_CASE(threads_have_the_default_float_mode) {
  std::fesetround(FE_UPWARD);
  const Rig rig("host");
  for (int round = 0; round < 10; ++round) {
    on_library_thread(rig, [] {
      expect(std::fegetround() == FE_TONEAREST, "a host function has inherited a rounding mode");
      std::fesetround(FE_DOWNWARD);
    });
  }
  expect(std::fegetround() == FE_UPWARD, "the caller's rounding mode has changed");
}

PROCESS_CASE(threads_have_their_own_stack_size) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 * KiB);
  expect(pthread_setattr_default_np(&small) == 0, "pthread_setattr_default_np");
  pthread_attr_destroy(&small);
  on_library_thread(Rig("host"), [] {
    pthread_attr_t own;
    size_t size = 0;
    pthread_getattr_np(pthread_self(), &own);
    pthread_attr_getstacksize(&own, &size);
    pthread_attr_destroy(&own);
    expect(size >= 4 * MiB, "a host function has a stack of " + std::to_string(size) + " bytes");
  });
}

PROCESS_CASE(threads_have_the_cpus_of_the_process) {
  const std::vector<int> cpus = several_cpus();
  cpu_set_t one{};
  CPU_SET(cpus.front(), &one);
  expect(sched_setaffinity(0, sizeof one, &one) == 0, "sched_setaffinity");
  expect_library_runs_on(cpus);
  expect(allowed_cpus() == std::vector{cpus.front()}, "the caller's CPUs have changed");
}

PROCESS_CASE(threads_have_the_cpus_of_the_setting) {
  const std::vector<int> cpus = several_cpus();
  setenv("FERRY_CPUS", std::to_string(cpus.back()).c_str(), 1);
  expect_library_runs_on({cpus.back()});
  expect(allowed_cpus() == cpus, "the caller's CPUs have changed");
}

/// Argument: a device.
PROCESS_CASE(user_code_has_its_callers_signal_mask) {
  const std::string &device = arguments.at(0);
  MaskCheck function{"a host function", SIGUSR1}, queued_by_it{"a host function's own", SIGUSR1};
  MaskCheck in_task{"a task", SIGUSR2}, wrap_release{"a wrap's release function", SIGUSR2};
  MaskCheck stream_release{"a stream's release function", SIGUSR1};
  MaskCheck context_release{"a context's release function", SIGUSR2};
  // A host function keeps its arguments, so the last release of one is on behalf of the thread that queued
  // it.
  MaskCheck argument_release{"the release function of a host function's argument", SIGUSR1};
  uint8_t byte = 0, other_byte = 0;
  const Ctx ctx = make_ctx(device);
  const Stream stream = make_stream(ctx);
  Stream adopted;
  Buffer wrapped, argument;
  must(ferry_buffer_wrap(ctx, &other_byte, 1, 0, MaskCheck::run, &argument_release, argument.out()));
  must(ferry_buffer_wrap(ctx, &byte, 1, 0, MaskCheck::run, &wrap_release, wrapped.out()));
  if (has_native_streams(device))
    must(ferry_stream_adopt(ctx, native_of(default_stream(ctx)), MaskCheck::run, &stream_release,
                            adopted.out()));

  // The gate leaves all of the user code to library threads.
  block_only(SIGUSR1);
  Gate gate(stream, {ferry_arg_out(argument)});
  argument.reset();
  fill(wrapped, 1, stream);
  call(stream, [&](ferry_status) {
    MaskCheck::run(&function);
    call(stream, [&](ferry_status) { return MaskCheck::run(&queued_by_it), FERRY_OK; });
    return FERRY_OK;
  });
  if (adopted)
    fill(wrapped, 1, adopted);
  adopted.reset();
  block_only(SIGUSR2);
  task(stream, {}, [&](Parts, ferry_status) { return MaskCheck::run(&in_task), FERRY_OK; });
  wrapped.reset();
  block_only(SIGINT);
  gate.open();
  for (const MaskCheck *check : {&function, &queued_by_it, &in_task, &wrap_release, &argument_release})
    check->wait();
  if (has_native_streams(device))
    stream_release.wait();
  if (driver_of(device) != "cuda")
    return;

  Ctx closing = make_ctx(device);
  must(ferry_ctx_adopt_cuda(native_of(closing), MaskCheck::run, &context_release, Ctx().out()));
  Gate last(default_stream(closing));
  block_only(SIGUSR2);
  closing.reset();
  last.open();
  context_release.wait();
}

PROCESS_CASE(work_is_refused_if_no_thread_can_start) {
  const Rig rig("host");
  std::atomic<int> runs = 0;
  {
    const ThreadShortage shortage(0);
    expect_status(ferry_stream_call(rig.stream, count_run, &runs, nullptr, 0), FERRY_ERR_OUT_OF_MEMORY,
                  "ferry_stream_call");
    expect_contains(ferry_last_error(), "cannot start a thread");
    must(ferry_stream_sync(rig.stream));
  }
  must(ferry_stream_call(rig.stream, count_run, &runs, nullptr, 0));
  must(ferry_stream_sync(rig.stream));
  expect(runs == 1, "the refused function ran");
}

PROCESS_CASE(work_waits_until_a_thread_can_start) {
  const Rig rig("host");
  std::atomic<int> runs = 0;
  const Gate gate(rig.other); // It takes the only thread that runs user code.
  gate.wait_until_reached();
  {
    const ThreadShortage shortage(0);
    must(ferry_stream_call(rig.stream, count_run, &runs, nullptr, 0));
    expect_status(ferry_event_wait(record(rig.stream), 30'000'000), FERRY_ERR_TIMEOUT,
                  "a wait in the shortage");
  }
  expect(eventually([&] { return runs == 1; }), "the function did not run once the shortage was over");
  must(ferry_stream_sync(rig.stream));
}

/// Each task waits for a host function of its own, which needs another thread.
PROCESS_CASE(tasks_end_with_few_threads) {
  constexpr size_t count = 200;
  const Rig rig("host");
  std::atomic<int> runs = 0;
  std::vector<Stream> streams;
  Gate gate(rig.stream, {ferry_arg_out(rig.buffer)});
  for (size_t index = 0; index < count; ++index) {
    ferry_stream *const own = streams.emplace_back(make_stream(rig.ctx));
    task(streams.emplace_back(make_stream(rig.ctx)), {arg(rig.buffer, FERRY_INOUT, index, 1)},
         [&runs, own](Parts, ferry_status status) {
           if (status == FERRY_OK)
             status = ferry_stream_call(own, count_run, &runs, nullptr, 0);
           return status == FERRY_OK ? ferry_stream_sync(own) : status;
         });
  }
  gate.wait_until_reached();
  const ThreadShortage shortage(3);
  gate.open();
  const Event ended = record(rig.buffer, FERRY_IN, 0, count);
  const ferry_status status = ferry_event_wait(ended, std::chrono::nanoseconds(patience).count());
  expect_status(status, runs == count ? FERRY_OK : FERRY_ERR_OUT_OF_MEMORY, "the wait for the tasks");
  expect(runs > 0, "no task did its work");
}

PROCESS_CASE(no_thread_is_left_without_a_context) {
  {
    const Rig rig("host", 32 * MiB);
    on_library_thread(rig, [] { expect(!library_threads().empty(), "no library thread was found"); });
    copy_all(rig.spare, rig.buffer, rig.stream);
  }
  expect(eventually([] { return library_threads().empty(); }), "a library thread is left");
  use_device("host");
}

/// An address comes again only if the stack that had it has been unmapped.
PROCESS_CASE(stacks_of_ended_threads_are_unmapped) {
  constexpr size_t rounds = 200;
  std::set<uintptr_t> seen;
  for (size_t round = 0; round < rounds; ++round) {
    seen.insert(kernels_stack_address(make_ctx("host")));
    expect(eventually([] { return library_threads().empty(); }), "a library thread is left");
  }
  expect(seen.size() < rounds / 2, "the threads had " + std::to_string(seen.size()) + " different stacks");
}

/// Only glibc knows whether the program needs executable stacks, and a kernel's thread has one of ours.
PROCESS_CASE(host_function_does_not_follow_a_kernel_onto_its_thread) {
  const Rig rig("host");
  const Kernel kernel = make_kernel(rig.ctx, add1_source, "add1");
  char name[16] = "";
  const auto note_name = [](void *text, ferry_status status) {
    pthread_getname_np(pthread_self(), static_cast<char *>(text), sizeof name);
    return status;
  };
  {
    const Gate gate(rig.stream);
    launch(kernel, 1, {arg(rig.buffer, FERRY_OUT), arg(rig.spare, FERRY_IN), value(uint64_t{1})}, rig.stream);
    must(ferry_stream_call(rig.stream, note_name, name, nullptr, 0));
  }
  must(ferry_stream_sync(rig.stream));
  expect_contains(name, "ferry-dispatch");
}

/// Argument: whether the context is "open" or "released". A thread that is left hangs the test.
PROCESS_CASE(pthread_exit_in_main_ends_the_process) {
  static std::atomic<int> runs = 0;
  const Ctx ctx = make_ctx("host");
  if (arguments.at(0) == "open")
    ferry_ctx_retain(ctx);
  const Stream stream = make_stream(ctx);
  const Gate gate(stream); // It opens as the stack unwinds.
  must(ferry_stream_call(stream, count_run, &runs, nullptr, 0));
  std::atexit([] { expect(runs == 1, "the process ended before its work had run"); });
  pthread_exit(nullptr);
}
