// Cases that each need a process of their own. `ferry_process_case NAME [ARGUMENT...]` runs one, and passes
// by exiting with 0 and printing nothing.
#pragma once

#include "support/devices.hpp"
#include "support/gate.hpp"
#include "support/rig.hpp"

#include <filesystem>

namespace ferry::test {

using Arguments = std::vector<std::string>;

/// A static one of these makes `body` available under `name`.
struct Case {
  Case(const char *name, void (*body)(const Arguments &));
};

/// Ends the process with a failure unless `holds`. It works on any thread, and after main().
void expect(bool holds, const std::string &what);

/// Ends the process as a test that was skipped.
[[noreturn]] void skip(const std::string &why);

/// A new, empty folder, which is removed with it.
struct Folder {
  Folder();
  Folder(const Folder &) = delete;
  ~Folder();

  std::filesystem::path path;
};

void expect_status(ferry_status status, ferry_status expected, const std::string &what);
void expect_contains(const std::string &text, const std::string &part);

/// Runs `body` in a child, which then ends through `leave`, and waits for it.
void in_child(void (*leave)(int), const std::function<void()> &body);

/// Sends bytes from one context to another, on a stream and through a host function, and compares them.
void round_trip(ferry_ctx *from, ferry_ctx *to);

/// A round trip between two private contexts of `device`.
void use_device(const std::string &device);

/// Makes add1 on `device`, with "+ 1" changed to `+ step`, and checks what it computes.
void use_kernel(const std::string &device, int32_t step = 1);

/// An address on the stack of the thread that runs a kernel on that context of `host`.
uintptr_t kernels_stack_address(ferry_ctx *ctx);

} // namespace ferry::test

#define PROCESS_CASE(name)                                                                                   \
  static void name(const ::ferry::test::Arguments &);                                                        \
  static const ::ferry::test::Case name##_case(#name, name);                                                 \
  static void name([[maybe_unused]] const ::ferry::test::Arguments &arguments)
