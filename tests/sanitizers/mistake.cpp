// Usage: mistake overrun|leak|overflow|race
// Makes a mistake for a sanitizer to report, with every vendor's library loaded. Otherwise it succeeds.
#include "support/devices.hpp"
#include "support/handles.hpp"

#include <atomic>
#include <climits>
#include <map>
#include <thread>

using namespace ferry::test;

namespace {

constexpr size_t size = 4096;

void overrun(ferry_buffer *buffer) {
  std::vector<char> too_small(size - 1);
  must(ferry_buffer_read(too_small.data(), buffer, 0, size));
}

void leak(ferry_buffer *buffer) {
  // Many, since a stale copy of an address on the stack hides that one.
  for (int i = 0; i < 100; ++i) {
    ferry_buffer *view = nullptr;
    must(ferry_buffer_view(buffer, 0, size, 0, &view));
  }
}

void overflow(ferry_buffer *) {
  volatile int number = INT_MAX;
  number = number + 1;
}

// The library writes host memory on one thread, and the caller on another, with nothing to order them.
void race(ferry_buffer *buffer) {
  std::vector<char> bytes(size);
  std::atomic<bool> written = false;
  const std::jthread reader([&] {
    must(ferry_buffer_read(bytes.data(), buffer, 0, size));
    written.store(true, std::memory_order_relaxed);
  });
  while (!written.load(std::memory_order_relaxed))
    std::this_thread::yield();
  *static_cast<volatile char *>(bytes.data()) = 1;
}

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): it ends the test, as it should.
  const std::map<std::string, void (*)(ferry_buffer *)> mistakes{
      {"overrun", overrun}, {"leak", leak}, {"overflow", overflow}, {"race", race}};
  const Ctx host = make_ctx(devices().back(), 0);
  mistakes.at(argc == 2 ? argv[1] : "")(alloc(host, size, FERRY_BUFFER_ZERO));
}
