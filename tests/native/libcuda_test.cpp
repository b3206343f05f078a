// NVIDIA's own libcuda.so.1, which answers for its entry points even where it finds no GPU.
#include "cuda_application.hpp"

// The simulator has every function that the library and the tests ask for, or they could not run on it.
TEST_CASE("NVIDIA's driver has each of the simulator's functions, at its version", "[.real_libcuda]") {
  REQUIRE_FALSE(simulated());
#define CHECK_FUNCTION(name, since, until) CHECK(DRIVER_FUNCTION(name, since) != nullptr);
  FERRY_SIM_FUNCTIONS(CHECK_FUNCTION)
#undef CHECK_FUNCTION

  // One name, two forms: the second also gives the green context.
  CHECK(driver_function<void *>("cuStreamGetCtx", 9020) == driver_symbol("cuStreamGetCtx"));
  CHECK(driver_function<void *>("cuStreamGetCtx", 12050) == driver_symbol("cuStreamGetCtx_v2"));
}

TEST_CASE("the library resolves all its symbols, and gets as far as cuInit", "[.real_libcuda]") {
  ferry_driver_info cuda{};
  cuda.struct_size = sizeof cuda;
  REQUIRE_OK(ferry_driver_get_info(0, &cuda));
  if (cuda.device_count == 0)
    CHECK_CONTAINS(cuda.problem, "cuInit: CUDA_ERROR_");
}
