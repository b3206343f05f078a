// Exits while a library thread is freeing a released context's blocks. LeakSanitizer must find nothing.
#include "support/gate.hpp"
#include "support/handles.hpp"

#include <dlfcn.h>
#include <thread>

using namespace ferry::test;

namespace {

/// Leaves the context to close behind a gate. The result is the address of the block that goes first.
void *release_a_busy_context() {
  Ctx ctx = make_ctx("host");
  Stream stream = make_stream(ctx);
  std::vector<Buffer> buffers(50000);
  for (Buffer &buffer : buffers)
    buffer = alloc(ctx, 256);
  void *first = host_pointer(buffers.front());
  for (Buffer &buffer : buffers)
    buffer = {};

  const Gate gate(stream);
  stream = {};
  ctx = {};
  return first;
}

} // namespace

int main() { // NOLINT(bugprone-exception-escape): it ends the test, as it should.
  const auto is_freed = reinterpret_cast<int (*)(void *)>(dlsym(RTLD_DEFAULT, "__asan_address_is_poisoned"));
  for (void *first = release_a_busy_context(); is_freed(first) == 0;)
    std::this_thread::yield();
}
