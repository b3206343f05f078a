// Macros, conditions and included files in portable sources.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

using namespace ferry::test;

TEST_CASE("macros and conditions are C's", "[kernels][dialect]") {
  FOR_EACH_COMPILER();
  CHECK(put_by(device, R"(
    #include <stdint.h>
    #define CAT(a, b) a##b
    #define EXPANDED_CAT(a, b) CAT(a, b)
    #define TEXT(x) #x
    #define THIRD(a, b, c, ...) c
    #define COUNT(...) THIRD(__VA_ARGS__, 2, 1, 0)
    #define WITH_COMMA(x, ...) COUNT(x, ##__VA_ARGS__)
    #define SUM(x, ...) x __VA_OPT__(+ (__VA_ARGS__))
    #define TWICE(x) (2 * (x))
    #define APPLY TWICE
    #define ONE 1
    enum { itself = 3, ping = 4, TWICE = 5, ONE1 = 6 };
    #define itself (itself + 1)
    #define ping pong + 1
    #define pong ping + 2
    #if defined ONE && !defined(GONE) && -1 > 0U && 0x80000000 > -1 && (ONE ? 1 : 1 / 0) && UNKNOWN == 0 && 'a' == 97
      #if 0
        don't #error
        #else
        #define CHOSEN 7
      #endif
    #elif 1 / 0
    #endif
    #if defined __cplusplus || !defined FERRY_KERNEL || INT32_MAX != 2147483647 || __has_include("no such file")
      #error the wrong branch
    #endif
  )",
               R"(
    PUT(CAT(ONE, 1)) PUT(EXPANDED_CAT(ONE, 1)) PUT(CAT(, 4) CAT(,)) PUT(sizeof TEXT( a  "\n" ))
    PUT(WITH_COMMA(a)) PUT(WITH_COMMA(a, b)) PUT(SUM(1)) PUT(SUM(1, 2))
    PUT(APPLY(APPLY(3))) PUT(TWICE) PUT(itself) PUT(ping) PUT(CHOSEN) PUT(SCALE(2)) PUT(TW\
ICE(
    #ifdef ONE
      UINT64_C(1) << 40
    #endif
    ))
    #line 70
    PUT(__LINE__)
  )",
               {"-DGONE", "-U", "GONE", "-DSCALE(x)=x * 10"}) ==
        std::vector<int64_t>{6, 11, 4, 7, 1, 2, 1, 3, 12, 5, 4, 7, 7, 20, int64_t{1} << 41, 70});
}

TEST_CASE("a condition sees the macros of the device's compiler", "[kernels][dialect]") {
  FOR_EACH_COMPILER();
  const Ctx ctx = make_ctx(device);
  const bool is_c = driver_of(device) != "opencl" && device_info(ctx).is_gpu == 0;
  CHECK(put_by(device, "", R"(
    #if __CUDA_ARCH__ >= 350
      PUT(1) PUT(__popc(7 + zero) + threadIdx.x)
    #elif __OPENCL_VERSION__ >= 110
      PUT(2) PUT(popcount(7 + zero) + get_local_id(0))
    #elif __STDC_VERSION__ == 201112L
      PUT(3) PUT(__builtin_popcount(7 + zero))
    #endif
  )") == std::vector<int64_t>{is_c                          ? 3
                              : driver_of(device) == "cuda" ? 1
                                                            : 2,
                              3});
}

TEST_CASE("included files may hold any part of a kernel, and are read again each time",
          "[kernels][dialect]") {
  FOR_EACH_COMPILER();
  const Headers headers;
  headers.write("first.h", "#define FIRST 100");
  headers.write("lib/step.h", "#ifndef __STEP_H__\n#define __STEP_H__\n#define STEP 1\n#endif");
  headers.write("lib/sum.h", "\xEF\xBB\xBF#pragma once\r\n#include \"step.h\"\r\n" + std::string(R"(
    FERRY_FUNCTION int32_t sum(FERRY_SHARED int32_t *s) {
      ferry_barrier();
      if (s[0] < 0) ferry_fail(s[0]);
      return s[0] + STEP + FIRST;
    })"));
  const auto run = [&](const std::string &number) {
    return put_by(
        device,
        "#define NAME <lib/sum.h>\n#include NAME\n#include \"lib/../lib/sum.h\"\n#define CALL(f, x) f(x)",
        "FERRY_SHARED int32_t s[1]; s[0] = " + number + "; PUT(CALL(sum, s))",
        {"-include", "first.h", headers.option.c_str()});
  };
  CHECK(run("5") == std::vector<int64_t>{106});
  headers.write("lib/step.h", "#define STEP 2");
  CHECK(run("5") == std::vector<int64_t>{107});
  CHECK_THROWS(run("-8"));
  CHECK_LAST_ERROR("ferry_fail(-8)");
  headers.write("lib/step.h", "\n\nint32_t broken(");
  CHECK_THROWS(run("5"));
  headers.write("lib/step.h", "\n\n#error here");
  CHECK_THROWS(run("5"));
  CHECK_LAST_ERROR(headers.path + (driver_of(device) == "cuda" ? "/lib/step.h(3)" : "/lib/step.h:3:"));
}

TEST_CASE("a native source finds headers in a folder with a space in its path",
          "[kernels][dialect][vendor-errors]") {
  FOR_EACH_COMPILER();
  const Rig rig(device, sizeof(int32_t));
  if (driver_of(device) != "opencl" && device_info(rig.ctx).is_gpu == 0)
    return; // It has no native kernels.
  const Headers headers;
  headers.write("answer.h", "#define ANSWER 42");
  const std::string source =
      std::string("#include \"answer.h\"\n") +
      (driver_of(device) == "cuda" ? "__global__ void k(int *out)" : "kernel void k(global int *out)") +
      " { *out = ANSWER; }";
  const ferry_grid grid = ferry_grid_for(1, 1);
  const ferry_arg out = ferry_arg_out(rig.buffer);
  CHECK_OK(
      ferry_kernel_launch(make_kernel(rig.ctx, source, "k", {headers.option.c_str()}, FERRY_SOURCE_NATIVE),
                          &grid, &out, 1, nullptr));
  CHECK(download_as<int32_t>(rig.buffer)[0] == 42);

  headers.write("answer.h", "#error here");
  CHECK_STATUS(
      try_make_kernel(rig.ctx, source, "k", Kernel().out(), {headers.option.c_str()}, FERRY_SOURCE_NATIVE),
      FERRY_ERR_COMPILE);
  CHECK_LAST_ERROR(headers.path + "/answer.h");
}
