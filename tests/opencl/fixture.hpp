// What the tests of the library over the OpenCL layer share.
#pragma once

#include "opencl_layer/control.h"
#include "support/checks.hpp"
#include "support/gate.hpp"
#include "support/rig.hpp"

#include <CL/cl.h>

using namespace ferry::test;

/// A test case that must use every failure it asks for, and leave no OpenCL object behind.
#define LAYER_TEST(...) TEST_CASE_METHOD(Layered, __VA_ARGS__)

inline ferry_cl_stats stats() { return ferry_cl_get_stats(); }

struct Layered {
  Layered() { ferry_cl_reset_counts(); }
  ~Layered() {
    // A context that was busy at its last release is freed on a library thread.
    eventually([] { return stats().objects == 0; });
    CHECK(stats().objects == 0);
    CHECK_FALSE(ferry_cl_failure_pending());
    ferry_cl_fail_call(nullptr, 0, 0);
    ferry_cl_fail_transfer(0);
    ferry_cl_limit_memory(0, FERRY_CL_TOLD_BY_CALL);
    ferry_cl_refuse_long_fills(0);
  }
};
