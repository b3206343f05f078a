// The faults that the mocks for the vendors' libraries can inject.
#include "fault.hpp"

#ifdef FERRY_HAVE_SIM_CUDA
#include "sim_cuda/client.hpp"
#endif
#ifdef FERRY_HAVE_HSA_LAYER
#include "hsa_runtime/layer.hpp"
#endif
#ifdef FERRY_HAVE_OPENCL_LAYER
#include "opencl_layer/control.h"

#include <CL/cl.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace ferry::test {
namespace {

/// A prime, so that it does not keep meeting the same call of a pattern that repeats.
constexpr uint64_t frequent_stride = 29;

bool has_any(const std::string &name, const std::vector<std::string> &words) {
  return std::any_of(words.begin(), words.end(), [&](auto &word) { return name.find(word) != name.npos; });
}

/// Fails the first work to start after the nth call to the library, for a mock that cannot count work.
[[maybe_unused]] Fault work_after_call(const std::string &work, void (*fail_next)(bool), int (*pending)()) {
  const auto calls_left = std::make_shared<uint64_t>(0);
  return {.name = "the next " + work + " after a call",
          .arm =
              [=](uint64_t nth) {
                fail_next(nth == 1);
                *calls_left = nth == 0 ? 0 : nth - 1;
              },
          .pending = [=] { return *calls_left != 0 || pending() != 0; },
          .statuses = {FERRY_ERR_DEVICE_LOST},
          .after_call =
              [=] {
                if (*calls_left != 0 && --*calls_left == 0)
                  fail_next(true);
              }};
}

/// A mock, as far as the sweeps need it.
struct Vendor {
  std::string name;
  std::vector<std::string> functions;
  /// Parts of the names of the functions that free something, of those that are frequent, and of those whose
  /// failure lingers.
  std::vector<std::string> freeing, frequent = {}, lingering = {};
  void (*fail_call)(const char *function, uint64_t nth, int code);
  int (*failure_pending)();
  uint64_t (*objects)();
  std::string (*violations)();

  struct Code {
    std::string family;
    int value;
    std::vector<ferry_status> statuses;
  };
  std::vector<Code> codes;
  std::vector<Fault> failing_work;

  Fault failing(const std::string &function, const Code &code) const {
    return {function + " giving " + std::to_string(code.value),
            [fail = fail_call, function, value = code.value](uint64_t nth) {
              fail(function.c_str(), nth, value);
            },
            failure_pending,
            code.statuses,
            function,
            has_any(function, freeing),
            has_any(function, lingering)};
  }
};

/// Collects the names from a function that gives one for each index, and then null.
[[maybe_unused]] std::vector<std::string> names_from(const char *(*name_of)(unsigned)) {
  std::vector<std::string> names;
  while (const char *name = name_of(names.size()))
    names.emplace_back(name);
  return names;
}

const std::vector<Vendor> vendors = {
#ifdef FERRY_HAVE_SIM_CUDA
#define FERRY_NAME(name, since, until) "cu" #name,
    {.name = "cuda",
     .functions = {FERRY_SIM_FUNCTIONS(FERRY_NAME)}, // NOLINT(bugprone-suspicious-missing-comma)
     .freeing = {"Free", "Destroy", "Release", "Unregister", "Push"}, // A free needs its context.
     .frequent = {"Current", "Query", "Exchange"},
     .lingering = {"Pop"}, // The context stays on its thread's stack.
     .fail_call = ferry_sim_fail_call,
     .failure_pending = ferry_sim_failure_pending,
     .objects = []() -> uint64_t { return ferry_sim_leaks(nullptr, 0); },
     .violations = sim_client::take_violations,
     .codes = {{"ordinary", CUDA_ERROR_OPERATING_SYSTEM, {FERRY_ERR_DRIVER}},
               {"memory", CUDA_ERROR_OUT_OF_MEMORY, {FERRY_ERR_OUT_OF_MEMORY}},
               // A call that is made outside any context has none to lose.
               {"sticky", CUDA_ERROR_ILLEGAL_ADDRESS, {FERRY_ERR_DEVICE_LOST, FERRY_ERR_DRIVER}}},
     .failing_work = {work_after_call(
         "work", [](bool on) { ferry_sim_fail_work(-1, on ? CUDA_ERROR_ILLEGAL_ADDRESS : 0); },
         ferry_sim_failure_pending)}},
#endif
#ifdef FERRY_HAVE_HSA_LAYER
#define FERRY_HSA_NAME(name) #name,
    {.name = "hsa",
     .functions = {FERRY_HSA_FUNCTIONS(FERRY_HSA_NAME)},
     .freeing = {"free", "destroy", "unlock"},
     .lingering = {"unlock"}, // The next run may get the same addresses.
     .fail_call = ferry_hsa_fail_call,
     .failure_pending = ferry_hsa_failure_pending,
     .objects =
         [] {
           const ferry_hsa_stats now = ferry_hsa_get_stats();
           return now.allocations + now.locks + now.signals + now.queues + now.executables;
         },
     .violations =
         [] { return std::string(ferry_hsa_take_violations(nullptr, 0) == 0 ? "" : "HSA's, as above"); },
     .codes = {{"ordinary", HSA_STATUS_ERROR, {FERRY_ERR_DRIVER}},
               {"memory", HSA_STATUS_ERROR_OUT_OF_RESOURCES, {FERRY_ERR_OUT_OF_MEMORY}}},
     .failing_work =
         {work_after_call(
              "copy",
              [](bool on) { ferry_hsa_fail_copy(on ? FERRY_HSA_COPY_NEGATIVE : FERRY_HSA_COPY_SUCCEEDS); },
              ferry_hsa_failure_pending),
          work_after_call(
              "kernel",
              [](bool on) { ferry_hsa_fail_kernel(on ? FERRY_HSA_KERNEL_TRAPS : FERRY_HSA_KERNEL_SUCCEEDS); },
              ferry_hsa_failure_pending)}},
#endif
#ifdef FERRY_HAVE_OPENCL_LAYER
    {.name = "opencl",
     .functions = names_from(ferry_cl_function),
     .freeing = {"Release"},
     .fail_call = ferry_cl_fail_call,
     .failure_pending = ferry_cl_failure_pending,
     .objects = [] { return ferry_cl_get_stats().objects; },
     .violations = [] { return std::string(); }, // The layer aborts instead.
     // From a call that allocates, CL_OUT_OF_RESOURCES means that there is no memory.
     .codes = {{"ordinary", CL_OUT_OF_RESOURCES, {FERRY_ERR_DRIVER, FERRY_ERR_OUT_OF_MEMORY}},
               {"memory", CL_OUT_OF_HOST_MEMORY, {FERRY_ERR_OUT_OF_MEMORY}}},
     .failing_work = {{"a transfer or a launch",
                       ferry_cl_fail_transfer,
                       ferry_cl_failure_pending,
                       {FERRY_ERR_DEVICE_LOST}}}},
#endif
};

} // namespace

std::vector<Fault> vendor_faults(const std::string &family) {
  std::vector<Fault> faults;
  for (const Vendor &vendor : vendors) {
    for (const Vendor::Code &code : vendor.codes) {
      const std::string name = vendor.name + "." + code.family;
      for (const std::string &function : vendor.functions) {
        const bool frequent = has_any(function, vendor.frequent);
        if (family == name)
          faults.emplace_back(vendor.failing(function, code)).stride = frequent ? frequent_stride : 1;
        else if (frequent && family == name + "_frequent")
          faults.push_back(vendor.failing(function, code));
      }
    }
    if (family == vendor.name + ".work")
      faults = vendor.failing_work;
  }
  return faults;
}

bool executes_kernels(const std::string &device) {
  return device != "hsa:0" || !std::getenv("FERRY_HSA_GPU");
}

void relaunch_vendors() {
#ifdef FERRY_HAVE_SIM_CUDA
  ferry_sim_relaunch();
#endif
}

uint64_t vendor_objects() {
  uint64_t count = 0;
  for (const Vendor &vendor : vendors)
    count += vendor.objects();
  return count;
}

std::string vendor_violations() {
  std::string text;
  for (const Vendor &vendor : vendors)
    text += vendor.violations();
  return text;
}

} // namespace ferry::test
