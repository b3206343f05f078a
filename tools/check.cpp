// `gpuferry check`: a quick self-test of every ordered pair of devices.
#include "commands.hpp"
#include "common/library.hpp"
#include "common/pattern.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <iomanip>
#include <iostream>

namespace cli {
namespace {

// Odd, and large enough that a staged copy takes several chunks.
constexpr size_t buffer_size = (9 << 20) + 13;

/// A buffer in a context of its own, and the bytes it would hold if every call ran at once.
struct Side {
  explicit Side(const Device &device)
      : context(make_context(device, FERRY_CTX_PRIVATE)), buffer(make_buffer(context, buffer_size)),
        stream(make_stream(context)), other_stream(make_stream(context)) {
    fill_with_noise(expected);
    require(ferry_buffer_write(buffer.get(), 0, expected.data(), buffer_size));
  }

  std::vector<uint8_t> expected = std::vector<uint8_t>(buffer_size);
  Context context;
  Buffer buffer;
  Stream stream, other_stream;
};

void require_contents(const Buffer &buffer, std::span<const uint8_t> expected, const std::string &what) {
  std::vector<uint8_t> got(expected.size());
  require(ferry_buffer_read(got.data(), buffer.get(), 0, got.size()));
  require_same_bytes(got, expected, what);
}

void queue_copy(Side &dst, size_t dst_offset, Side &src, size_t src_offset, size_t size, const Stream &on) {
  require(
      ferry_buffer_copy_async(dst.buffer.get(), dst_offset, src.buffer.get(), src_offset, size, on.get()));
  std::memmove(&dst.expected[dst_offset], &src.expected[src_offset], size);
}

void queue_fill(Side &dst, size_t offset, size_t size, const Stream &on) {
  std::array<uint8_t, 4> pattern{};
  fill_with_noise(pattern);
  require(ferry_buffer_fill_async(dst.buffer.get(), offset, size, pattern.data(), pattern.size(), on.get()));
  for (size_t i = 0; i < size; ++i)
    dst.expected[offset + i] = pattern[i % pattern.size()];
}

// Each step depends on one that went to another stream, and nothing but the library orders them.
void check_copies(Side &from, Side &to) {
  queue_fill(from, 1001, 1 << 20, from.stream);
  queue_copy(to, 5, from, 3, buffer_size - 9, to.stream);
  queue_fill(from, 7, 2 << 20, from.other_stream);
  queue_copy(to, 4099, to, 1, 1 << 20, to.other_stream); // It overlaps itself.
  queue_copy(to, buffer_size - 1, from, 8, 1, from.stream);
  require_contents(to.buffer, to.expected, "a chain of asynchronous copies");
  require_contents(from.buffer, from.expected, "a fill");
}

void check_transfer(Side &from, Side &to) {
  constexpr size_t offset = 77, size = 1 << 20;
  const std::vector<uint8_t> before(&from.expected[offset], &from.expected[offset + size]);
  ferry_buffer *made = nullptr;
  require(
      ferry_buffer_transfer(to.context.get(), from.buffer.get(), offset, size, 0, to.stream.get(), &made));
  const Buffer result(made);
  queue_fill(from, offset, size, from.stream); // It must not show in the result.
  require_contents(result, before, "a transfer");
}

void check_pinned_memory(Side &from, Side &to) {
  constexpr size_t size = 1 << 20;
  const Buffer pinned = make_buffer(from.context, size, FERRY_BUFFER_PINNED);
  require(ferry_buffer_copy_async(pinned.get(), 0, from.buffer.get(), 0, size, from.stream.get()));
  require(ferry_buffer_copy_async(to.buffer.get(), 0, pinned.get(), 0, size, to.stream.get()));
  std::copy_n(from.expected.begin(), size, to.expected.begin());
  require_contents(to.buffer, to.expected, "a copy through pinned memory");
}

/// Returns the route, or throws.
std::string check_pair(const Device &from_device, const Device &to_device) {
  Side from(from_device), to(to_device);
  check_copies(from, to);
  check_transfer(from, to);
  check_pinned_memory(from, to);
  require(ferry_ctx_sync(from.context.get()));
  require(ferry_ctx_sync(to.context.get()));
  return route_between(to.buffer, from.buffer);
}

int run(Arguments &arguments) {
  const auto names = arguments.take_words();
  const auto devices = names.empty() ? all_devices() : named_devices(names);
  size_t failures = 0;
  for (const Device &from : devices) {
    for (const Device &to : devices) {
      // Flushed first, so that a driver that hangs or crashes leaves the pair's name behind.
      std::cout << std::left << std::setw(9) << from.name << " -> " << std::setw(10) << to.name << std::flush;
      try {
        const std::string route = check_pair(from, to);
        std::cout << "ok (" << route << ")\n";
      } catch (const std::exception &error) {
        std::cout << "FAILED: " << error.what() << '\n';
        ++failures;
      }
    }
  }
  const size_t pairs = devices.size() * devices.size();
  std::cout << pairs - failures << " of " << pairs << " pairs passed.\n";
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

} // namespace

const Command check_command{"check", "run a quick self-test of every pair of devices",
                            R"(usage: gpuferry check [DEVICE...]

Tests every ordered pair of the named devices, or of all devices. A device paired with itself stands for
two private contexts on it. Each pair runs fills, copies and a transfer that depend on each other across
streams, at odd offsets and through pinned memory, and compares every byte.

A DEVICE is a name from `gpuferry info`, such as cuda:0, opencl:1 or host.

The exit status is 1 if a pair fails or a named device is not there.
)",
                            run};

} // namespace cli
