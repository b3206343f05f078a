#include "harness/slots.hpp"

#include "common/pattern.hpp"

#include <cstring>

namespace cli::bench {

Slots::Slots(const Device &device, Workload work)
    : workload(std::move(work)), context(make_context(device, FERRY_CTX_PRIVATE)),
      first_contents_(workload.buffers * buffer_size()) {
  while (buffers.size() < workload.buffers)
    buffers.push_back(make_buffer(context, buffer_size()));
  while (streams.size() < workload.streams)
    streams.push_back(make_stream(context));
  fill_with_noise(first_contents_);
  load();
}

void Slots::load() const {
  for (size_t i = 0; i < buffers.size(); ++i)
    require(ferry_buffer_write(buffers[i].get(), 0, &first_contents_[i * buffer_size()], buffer_size()));
}

void Slots::queue(size_t first, size_t end) const {
  const size_t size = workload.slot_size;
  for (size_t number = first; number < end; ++number) {
    const auto [to, from, stream] = workload.copy(number);
    require(ferry_buffer_copy_async(buffers[to.buffer].get(), to.index * size, buffers[from.buffer].get(),
                                    from.index * size, size, streams[stream].get()));
  }
}

void Slots::sync() const {
  for (const Stream &stream : streams)
    require(ferry_stream_sync(stream.get()));
}

void Slots::check() const {
  std::vector<uint8_t> expected = first_contents_, got(expected.size());
  const auto address = [&](Slot slot) {
    return &expected[slot.buffer * buffer_size() + slot.index * workload.slot_size];
  };
  for (size_t number = 0; number < workload.copies; ++number) {
    const SlotCopy copy = workload.copy(number);
    std::memcpy(address(copy.to), address(copy.from), workload.slot_size);
  }
  for (size_t i = 0; i < buffers.size(); ++i)
    require(ferry_buffer_read(&got[i * buffer_size()], buffers[i].get(), 0, buffer_size()));
  require_same_bytes(got, expected, "gpuferry");
}

} // namespace cli::bench
