// Releasing handles: in every order, and many times over.
#include "process/case.hpp"
#include "process/inspect.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

using namespace ferry::test;

namespace {

/// `order` has a letter for each of the context, the stream, the buffer and the event.
void release_in_order(const std::string &device, const std::string &order, bool held) {
  const Rig witness("host");
  Ctx ctx = make_ctx(device, 0);
  Stream stream = make_stream(ctx);
  Gate gate(stream);
  Buffer buffer = alloc(ctx, witness.size);
  fill(buffer, 7, stream);
  copy_all(witness.buffer, buffer, stream);
  Event event = record(stream);
  if (!held) {
    gate.open();
    must(ferry_ctx_sync(ctx));
  }
  const std::map<char, std::function<void()>> releases{{'b', [&] { buffer.reset(); }},
                                                       {'c', [&] { ctx.reset(); }},
                                                       {'e', [&] { event.reset(); }},
                                                       {'s', [&] { stream.reset(); }}};
  for (const char letter : order)
    releases.at(letter)();
  gate.open();
  expect(download(witness.buffer) == witness.all(7), "the bytes are wrong after the order " + order);
}

/// Opens a context, passes bytes through each kind of memory that it can own, and closes it.
void use_once(const std::string &device, const Bytes &data) {
  const Rig rig(device, data.size());
  const Buffer pinned = alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED);
  upload(rig.buffer, data);
  Gate gate(rig.stream);
  copy_all(pinned, rig.buffer, rig.stream);
  const Event event = record(rig.stream, FERRY_EVENT_TIMING);
  copy_all(rig.spare, pinned, rig.other);
  gate.open();
  expect(download(rig.spare) == data, "the bytes are wrong on " + device);
}

} // namespace

/// Arguments: a device, and whether its work is "held" or "idle". This process never uses the library, so
/// each child starts it, releases its only context on the device, and exits.
PROCESS_CASE(every_order_of_release) {
  std::string order = "bces";
  do {
    in_child(std::exit, [&] { release_in_order(arguments.at(0), order, arguments.at(1) == "held"); });
  } while (std::next_permutation(order.begin(), order.end()));
}

/// Arguments: a device, and how many contexts to make on it.
PROCESS_CASE(contexts_leave_nothing_behind) {
  const Bytes data = pattern(Rig::default_size);
  const auto churn = [&](size_t count) {
    while (count-- > 0)
      use_once(arguments.at(0), data);
  };
  churn(200); // Drivers, thread pools and malloc keep what they start on first use.
  const auto is_foreign = [](const ThreadStatus &thread) { return !thread.name.starts_with("ferry-"); };
  const size_t foreign_threads = std::ranges::count_if(all_threads(), is_foreign);
  const size_t descriptors = open_descriptors(), heap = heap_bytes_in_use(), resident = resident_bytes();
  const size_t count = std::stoul(arguments.at(1));
  churn(count);

  constexpr size_t thread_sets = 4; // Each shrinks to one thread when idle.
  expect(eventually([&] { return all_threads().size() <= foreign_threads + thread_sets; }),
         "threads have piled up");
  expect(open_descriptors() <= descriptors, "descriptors have piled up");
  const auto expect_flat = [](const std::string &what, size_t before, size_t after, size_t slack) {
    expect(after <= before + slack, what + " has grown by " + std::to_string(after - before) + " bytes");
  };
  // Over 10,000 contexts, this is less than one of malloc's smallest blocks for each.
  expect_flat("the heap", heap, heap_bytes_in_use(), 256 * KiB);
  if (count >= 10'000) // A sanitizer keeps freed memory, and runs only the short form.
    expect_flat("resident memory", resident, resident_bytes(), 4 * MiB);
}
