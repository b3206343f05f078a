// The FERRY_ variables, which are read once in a process.
#include "process/case.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

using namespace ferry::test;

namespace {

void set(const std::string &name, const std::string &value) { setenv(name.c_str(), value.c_str(), 1); }

std::string default_device() {
  Ctx ctx;
  must(ferry_ctx_make(nullptr, 0, ctx.out()));
  return device_info(ctx).name;
}

std::string route_between_host_contexts() { return route(Rig("host").buffer, Rig("host").buffer); }

std::string stderr_of(const std::function<void()> &body) {
  const int saved = dup(STDERR_FILENO), file = memfd_create("stderr", 0);
  expect(saved >= 0 && file >= 0 && dup2(file, STDERR_FILENO) >= 0, "redirecting stderr");
  body();
  dup2(saved, STDERR_FILENO);
  std::ostringstream text;
  text << std::ifstream("/proc/self/fd/" + std::to_string(file)).rdbuf();
  return text.str();
}

} // namespace

/// Arguments: a variable and its value.
PROCESS_CASE(setting_works) {
  set(arguments.at(0), arguments.at(1));
  use_device("host");
}

/// Arguments: a variable, its value, and an accepted form that the message must show.
PROCESS_CASE(setting_is_refused) {
  set(arguments.at(0), arguments.at(1));
  for (int attempt = 0; attempt < 2; ++attempt) {
    expect_status(ferry_ctx_make(nullptr, 0, Ctx().out()), FERRY_ERR_INVALID, "ferry_ctx_make");
    for (const auto &part : arguments)
      expect_contains(ferry_last_error(), part);
  }
}

/// Arguments: a value of FERRY_DEVICE, and the device that it means.
PROCESS_CASE(default_device_is) {
  set("FERRY_DEVICE", arguments.at(0));
  expect(default_device() == arguments.at(1), "the default device is " + default_device());
  for (const auto &device : devices())
    expect(device_info(make_ctx(device)).name == device, "FERRY_DEVICE overrode the name " + device);
}

PROCESS_CASE(default_device_is_missing) {
  set("FERRY_DEVICE", "cuda:999");
  expect_status(ferry_ctx_make(nullptr, 0, Ctx().out()), FERRY_ERR_NO_DEVICE, "ferry_ctx_make");
  expect_contains(ferry_last_error(), "cuda:999");
  use_device("host");
}

/// Arguments: a value of FERRY_FORCE_STAGING, and the route that it gives.
PROCESS_CASE(forced_route_is) {
  set("FERRY_FORCE_STAGING", arguments.at(0));
  expect(route_between_host_contexts() == arguments.at(1), "the route is " + route_between_host_contexts());
}

PROCESS_CASE(settings_are_read_once) {
  set("FERRY_DEVICE", "host");
  set("FERRY_FORCE_STAGING", "0");
  use_device("host");
  set("FERRY_DEVICE", "abacus");
  set("FERRY_FORCE_STAGING", "1");
  expect(default_device() == "host", "FERRY_DEVICE was read again");
  expect(route_between_host_contexts() == "host", "FERRY_FORCE_STAGING was read again");
}

PROCESS_CASE(debug_log_shows_drivers_and_routes) {
  set("FERRY_LOG", "debug");
  set("FERRY_FORCE_STAGING", "1");
  const std::string loading = stderr_of(devices);
  for (const auto &device : devices())
    expect_contains(loading, driver_of(device));
  const std::string copying = stderr_of([] { use_device("host"); });
  expect_contains(copying, "staged");

  std::istringstream lines(loading + copying);
  for (std::string line; std::getline(lines, line);)
    expect(line.starts_with("gpuferry: "), "a line of the log does not say whose it is: " + line);
}

PROCESS_CASE(nothing_is_printed_unasked) {
  unsetenv("FERRY_LOG");
  const std::string printed = stderr_of([] {
    for (const auto &device : devices()) {
      const Rig rig(device);
      round_trip(rig.ctx, make_ctx("host"));
      expect_status(ferry_buffer_sync(rig.buffer, SIZE_MAX, 1, FERRY_IN), FERRY_ERR_RANGE, "a bad range");
      Gate(rig.stream).open(FERRY_ERR_DRIVER);
    }
  });
  expect(printed.empty(), "the library printed: " + printed);
}
