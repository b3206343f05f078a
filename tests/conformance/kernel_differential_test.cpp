// Generated kernels give the reference's results on every driver.
#include "conformance/fixtures.hpp"
#include "conformance/kernel_generator.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

using namespace ferry::test;

namespace {

void check_seed(const std::string &device, uint64_t seed) {
  const GeneratedKernel generated = generate_kernel(seed);
  const Headers headers;
  headers.write("generated.h", generated.header);
  std::vector<const char *> options{headers.option.c_str()};
  for (const std::string &option : generated.options)
    options.push_back(option.c_str());
  CAPTURE(seed, generated.options);
  INFO(generated.header << generated.source);

  std::vector<uint64_t> out(generated.out.size());
  const Rig rig(device);
  Kernel kernel;
  REQUIRE_OK(try_make_kernel(rig.ctx, generated.source, "generated", kernel.out(), options));
  launch(kernel, generated.in.size(), {host(out, FERRY_OUT), host(generated.in, FERRY_IN)}, rig.stream);
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(bytes_of(out), bytes_of(generated.out));
}

} // namespace

TEST_CASE("generated kernels agree with the reference", "[kernels][dialect]") {
  FOR_EACH_COMPILER();
  check_seed(device, GENERATE(range(0, 3)));
}

TEST_CASE("many generated kernels agree with the reference", "[kernels][dialect][.full]") {
  FOR_EACH_COMPILER();
  check_seed(device, GENERATE(range(3, 50)));
}
