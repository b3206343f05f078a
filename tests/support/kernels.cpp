#include "support/kernels.hpp"

#include "support/devices.hpp"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>

namespace ferry::test {

const char *const add1_source = R"(
FERRY_KERNEL void add1(FERRY_GLOBAL int32_t *dst, FERRY_GLOBAL const int32_t *src, uint64_t n) {
  uint64_t i = ferry_global_id(0);
  if (i < n) dst[i] = src[i] + 1;
})";

const char *const copy_bytes_source = R"(
FERRY_KERNEL void copy_bytes(FERRY_GLOBAL uint8_t *dst, FERRY_GLOBAL const uint8_t *src, uint64_t n,
                             int32_t code) {
  uint64_t i = ferry_global_id(0);
  if (i + 1 == n) ferry_fail(code);
  if (i < n) dst[i] = src[i];
})";

ferry_status try_make_kernel(ferry_ctx *ctx, const std::string &text, const char *entry, ferry_kernel **out,
                             std::vector<const char *> options, uint64_t kind) {
  options.push_back(nullptr);
  const ferry_kernel_source source{sizeof source, kind, text.c_str(), text.size(), entry, options.data()};
  return ferry_kernel_make(ctx, &source, out);
}

Kernel make_kernel(ferry_ctx *ctx, const std::string &text, const char *entry,
                   std::vector<const char *> options, uint64_t kind) {
  Kernel kernel;
  must(try_make_kernel(ctx, text, entry, kernel.out(), std::move(options), kind));
  return kernel;
}

const std::vector<std::string> &kernel_devices() {
  static const std::vector<std::string> able = [] {
    const char *ci = std::getenv("CI");
    std::vector<std::string> names;
    for (const std::string &device : devices()) {
      Kernel kernel;
      const bool lacks_compiler =
          try_make_kernel(make_ctx(device), add1_source, "add1", kernel.out()) == FERRY_ERR_UNSUPPORTED;
      if (lacks_compiler && !(ci && std::string(ci) == "true"))
        std::printf("SKIPPED: the kernel tests on %s: %s\n", device.c_str(), ferry_last_error());
      else
        names.push_back(device);
    }
    return names;
  }();
  return able;
}

const std::vector<std::string> &compiler_devices() {
  static const std::vector<std::string> firsts = [] {
    std::vector<std::string> names;
    for (const std::string &device : kernel_devices())
      if (names.empty() || driver_of(names.back()) != driver_of(device))
        names.push_back(device);
    return names;
  }();
  return firsts;
}

bool has_extension(ferry_ctx *ctx, const std::string &extension) {
  if (driver_of(device_info(ctx).name) != "opencl")
    return true;
  const std::string probe =
      "#ifndef " + extension + "\n#error lacking\n#endif\n__kernel void probe(int x) {}";
  if (try_make_kernel(ctx, probe, "probe", Kernel().out(), {}, FERRY_SOURCE_NATIVE) != FERRY_ERR_COMPILE ||
      !std::strstr(ferry_last_error(), "lacking"))
    return true;
  std::printf("SKIPPED: a kernel test on %s, which lacks %s\n", device_info(ctx).name, extension.c_str());
  return false;
}

ferry_status try_launch(ferry_kernel *kernel, uint64_t count, const std::vector<ferry_arg> &args,
                        ferry_stream *stream) {
  const ferry_grid grid = ferry_grid_for(count, usual_block);
  return ferry_kernel_launch(kernel, &grid, args.data(), args.size(), stream);
}

void launch(ferry_kernel *kernel, uint64_t count, const std::vector<ferry_arg> &args, ferry_stream *stream) {
  must(try_launch(kernel, count, args, stream));
}

std::vector<int64_t> put_by(const std::string &device, const std::string &top, const std::string &body,
                            std::vector<const char *> options) {
  std::vector<int64_t> out(256);
  const Ctx ctx = make_ctx(device);
  const Kernel kernel = make_kernel(ctx, top + R"(
    #define PUT(...) out[++out[0]] = (__VA_ARGS__);
    FERRY_KERNEL void put(FERRY_GLOBAL int64_t *out, int32_t zero) {
    )" + body + "\n}",
                                    "put", std::move(options));
  const ferry_grid grid = ferry_grid_for(1, 1);
  const int32_t zero = 0;
  const ferry_arg args[] = {host(out, FERRY_INOUT), value(zero)};
  must(ferry_kernel_launch(kernel, &grid, args, 2, nullptr));
  must(ferry_ctx_sync(ctx));
  return {out.begin() + 1, out.begin() + 1 + out[0]};
}

Headers::Headers() : path(std::filesystem::temp_directory_path() / "gpuferry headers XXXXXX") {
  if (!mkdtemp(path.data()))
    throw std::runtime_error("cannot make " + path);
  option = "-I" + path;
}

Headers::~Headers() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

void Headers::write(const std::string &name, const std::string &text) const {
  const std::filesystem::path file = std::filesystem::path(path) / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << text;
}

std::vector<int32_t> counting(size_t count, int32_t first) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

} // namespace ferry::test
