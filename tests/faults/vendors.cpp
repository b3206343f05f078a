// The faults that the stand-ins for the vendors' libraries can inject.
#include "fault.hpp"

#ifdef FERRY_FAULTS_CUDA
#include "sim_cuda/client.hpp"
#endif
#ifdef FERRY_FAULTS_OPENCL
#include "opencl_layer/control.h"

#include <CL/cl.h>
#endif

#include <algorithm>

namespace ferry::test {
namespace {

/// A stand-in, as far as the sweeps need it.
struct Vendor {
  std::string name;
  std::vector<std::string> functions;
  /// A function frees something if its name has one of these.
  std::vector<std::string> words_for_free;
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
  /// Fails the nth piece of work that the vendor has accepted. May be null.
  void (*fail_work)(uint64_t nth);

  Fault failing(const std::string &function, const Code &code) const {
    const auto in_name = [&](const std::string &word) { return function.find(word) != std::string::npos; };
    return {function + " giving " + std::to_string(code.value),
            [fail = fail_call, function, value = code.value](uint64_t nth) {
              fail(function.c_str(), nth, value);
            },
            failure_pending,
            code.statuses,
            function,
            std::any_of(words_for_free.begin(), words_for_free.end(), in_name)};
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
#ifdef FERRY_FAULTS_CUDA
#define FERRY_NAME(name, since, until) "cu" #name,
    {.name = "cuda",
     .functions = {FERRY_SIM_FUNCTIONS(FERRY_NAME)},
     .words_for_free = {"Free", "Destroy", "Release", "Unregister"},
     .fail_call = ferry_sim_fail_call,
     .failure_pending = ferry_sim_failure_pending,
     .objects = []() -> uint64_t { return ferry_sim_leaks(nullptr, 0); },
     .violations = sim_client::take_violations,
     .codes = {{"ordinary", CUDA_ERROR_OPERATING_SYSTEM, {FERRY_ERR_DRIVER}},
               {"memory", CUDA_ERROR_OUT_OF_MEMORY, {FERRY_ERR_OUT_OF_MEMORY}},
               // A call that is made outside any context has none to lose.
               {"sticky", CUDA_ERROR_ILLEGAL_ADDRESS, {FERRY_ERR_DEVICE_LOST, FERRY_ERR_DRIVER}}},
     .fail_work = nullptr},
#endif
#ifdef FERRY_FAULTS_OPENCL
    {.name = "opencl",
     .functions = names_from(ferry_cl_function),
     .words_for_free = {"Release"},
     .fail_call = ferry_cl_fail_call,
     .failure_pending = ferry_cl_failure_pending,
     .objects = [] { return ferry_cl_get_stats().objects; },
     .violations = [] { return std::string(); }, // The layer aborts instead.
     // From a call that allocates, CL_OUT_OF_RESOURCES means that there is no memory.
     .codes = {{"ordinary", CL_OUT_OF_RESOURCES, {FERRY_ERR_DRIVER, FERRY_ERR_OUT_OF_MEMORY}},
               {"memory", CL_OUT_OF_HOST_MEMORY, {FERRY_ERR_OUT_OF_MEMORY}}},
     .fail_work = ferry_cl_fail_transfer},
#endif
};

} // namespace

std::vector<Fault> vendor_faults(const std::string &family) {
  std::vector<Fault> faults;
  for (const Vendor &vendor : vendors) {
    for (const Vendor::Code &code : vendor.codes)
      if (family == vendor.name + "." + code.family)
        for (const std::string &function : vendor.functions)
          faults.push_back(vendor.failing(function, code));
    if (vendor.fail_work && family == vendor.name + ".work")
      faults.push_back({"accepted work", vendor.fail_work, vendor.failure_pending, {FERRY_ERR_DEVICE_LOST}});
  }
  return faults;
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
