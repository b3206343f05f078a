#include "process/case.hpp"

#include "support/kernels.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>

namespace ferry::test {
namespace {

auto &cases() {
  static std::map<std::string, void (*)(const Arguments &)> by_name;
  return by_name;
}

} // namespace

Case::Case(const char *name, void (*body)(const Arguments &)) { cases()[name] = body; }

void expect(bool holds, const std::string &what) {
  if (holds)
    return;
  std::printf("FAILED: %s\n", what.c_str()); // Not to stderr, which some cases capture.
  std::fflush(stdout);
  std::_Exit(1);
}

void skip(const std::string &why) {
  std::printf("SKIPPED: %s\n", why.c_str());
  std::fflush(stdout);
  std::_Exit(77);
}

Folder::Folder() {
  std::string name = std::filesystem::temp_directory_path() / "ferry test-XXXXXX";
  expect(mkdtemp(name.data()) != nullptr, "mkdtemp");
  path = name;
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

void expect_status(ferry_status status, ferry_status expected, const std::string &what) {
  expect(status == expected, what + " gave " + ferry_status_name(status) + " instead of " +
                                 ferry_status_name(expected) + "; last error: " + ferry_last_error());
}

void expect_contains(const std::string &text, const std::string &part) {
  expect(text.find(part) != std::string::npos, '"' + part + "\" is not in: " + text);
}

void in_child(void (*leave)(int), const std::function<void()> &body) {
  const pid_t child = fork();
  expect(child >= 0, "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL); // If it hangs, it goes when the test is timed out.
    try {
      body();
    } catch (const std::exception &error) {
      expect(false, std::string("in the child: ") + error.what());
    }
    leave(0);
  }
  int status = 0;
  expect(waitpid(child, &status, 0) == child, "waitpid");
  expect(status == 0, "the child ended with wait status " + std::to_string(status));
}

void round_trip(ferry_ctx *from, ferry_ctx *to) {
  const Bytes data = pattern(200 * KiB + 1);
  const Stream stream = make_stream(to);
  const Buffer src = alloc(from, data.size()), dst = alloc(to, data.size());
  upload(src, data);
  Gate gate(stream);
  copy_all(dst, src, stream);
  gate.open();
  const std::string problem = difference(download(dst), data);
  expect(problem.empty(), problem);
}

void use_device(const std::string &device) { round_trip(make_ctx(device), make_ctx(device)); }

void use_kernel(const std::string &device, int32_t step) {
  constexpr uint64_t count = 100;
  std::string source = add1_source;
  source.replace(source.find("+ 1"), 3, "+ " + std::to_string(step));
  std::vector<int32_t> numbers = counting(count);
  const Ctx ctx = make_ctx(device);
  launch(make_kernel(ctx, source, "add1"), count,
         {host(numbers, FERRY_OUT), host(numbers, FERRY_IN), value(count)}, nullptr);
  must(ferry_ctx_sync(ctx));
  expect(numbers == counting(count, step),
         "the kernel that adds " + std::to_string(step) + " gave a wrong result");
}

uintptr_t kernels_stack_address(ferry_ctx *ctx) {
  constexpr const char *source = "FERRY_KERNEL void where(FERRY_GLOBAL uint64_t *out) {"
                                 "  int local = 0;"
                                 "  *out = (uint64_t)&local;"
                                 "}";
  std::vector<uint64_t> address(1);
  launch(make_kernel(ctx, source, "where"), 1, {host(address, FERRY_OUT)}, nullptr);
  must(ferry_ctx_sync(ctx));
  return address[0];
}

} // namespace ferry::test

int main(int argc, char **argv) try {
  using namespace ferry::test;
  if (argc >= 2 && cases().contains(argv[1])) {
    cases()[argv[1]]({argv + 2, argv + argc});
    return 0;
  }
  std::fprintf(stderr, "usage: %s CASE [ARGUMENT...], where CASE is one of:\n", argv[0]);
  for (const auto &entry : cases())
    std::fprintf(stderr, "  %s\n", entry.first.c_str());
  return 2;
} catch (const std::exception &error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
