// What the tests of the library over ROCr and the checking layer share.
#pragma once

#include "hsa_runtime/client.hpp"
#include "support/checks.hpp"
#include "support/gate.hpp"
#include "support/rig.hpp"

using namespace ferry::test;
using namespace hsa_client;

/// A test case that must also give back all that it took from ROCr.
#define HSA_TEST(...) TEST_CASE_METHOD(Leakless, __VA_ARGS__)

/// Runs the rest of the test case on each agent. The `peer` is the other one.
#define FOR_EACH_AGENT()                                                                                     \
  const std::string device = GENERATE("hsa:0", "hsa:1");                                                     \
  const std::string peer = device == "hsa:0" ? "hsa:1" : "hsa:0";                                            \
  CAPTURE(device)

inline ferry_hsa_stats stats() { return ferry_hsa_get_stats(); }
inline uint64_t vendor_copies() { return ferry_hsa_calls("hsa_amd_memory_async_copy"); }

struct Leakless : Checked {
  ~Leakless() {
    // A context that was busy at its last release is freed on a library thread.
    eventually([this] {
      return stats().allocations + stats().locks + stats().queues + stats().executables == 0 &&
             stats().signals <= abandoned;
    });
    CHECK(stats().allocations == 0);
    CHECK(stats().locks == 0);
    CHECK(stats().queues == 0);
    CHECK(stats().executables == 0);
    CHECK(stats().signals <= abandoned);
  }

  /// Signals of copies that never completed, which the hardware may yet write to.
  uint64_t abandoned = 0;
};

/// A rig whose `buffer` holds pattern(size), and which has no work queued. Counts start from here.
struct Loaded : Rig {
  explicit Loaded(const std::string &device, size_t bytes = default_size) : Rig(device, bytes) {
    upload(buffer, pattern(size));
    must(ferry_ctx_sync(ctx));
    ferry_hsa_reset_counts();
  }
};

/// Keeps ROCr from starting copies. Declare it after anything whose destructor waits for them.
struct HeldCopies {
  HeldCopies() { ferry_hsa_hold_copies(1); }
  ~HeldCopies() { release(); }
  static void release() { ferry_hsa_hold_copies(0); }
};
