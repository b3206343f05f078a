#include "conformance/fixtures.hpp"
#include "support/catch.hpp"
#include "support/devices.hpp"

#include <future>
#include <ostream>

namespace ferry::test {

std::ostream &operator<<(std::ostream &out, Kind kind) {
  constexpr std::array names{"device", "pinned", "wrapped", "pinned wrap"};
  return out << names.at(static_cast<size_t>(kind));
}

Buffer make_buffer(ferry_ctx *ctx, Kind kind, const Bytes &contents) {
  const uint32_t flags = kind == Kind::pinned || kind == Kind::pinned_wrap ? FERRY_BUFFER_PINNED : 0;
  Buffer buffer;
  if (kind == Kind::device || kind == Kind::pinned) {
    buffer = alloc(ctx, contents.size(), flags);
    upload(buffer, contents);
  } else {
    auto *memory = new Bytes(patched(Bytes(contents.size() + 1), 1, contents));
    const auto destroy = [](void *user) { delete static_cast<Bytes *>(user); };
    must(ferry_buffer_wrap(ctx, memory->data() + 1, contents.size(), flags, destroy, memory, buffer.out()));
  }
  return buffer;
}

std::vector<Kind> addressable_kinds(const std::string &device) {
  return {all_kinds.begin() + (device == "host" ? 0 : 1), all_kinds.end()};
}

void for_each_context_pair(const std::function<void(ferry_ctx *, ferry_ctx *)> &body) {
  std::vector<Ctx> contexts;
  for (const std::string &device : devices())
    contexts.push_back(make_ctx(device));
  for (size_t to = 0; to < contexts.size(); ++to) {
    for (size_t from = 0; from < contexts.size(); ++from) {
      INFO(devices()[from] << " -> " << devices()[to]);
      body(contexts[to], contexts[from]);
    }
    INFO(devices()[to] << " -> another context there");
    body(make_ctx(devices()[to]), contexts[to]);
  }
}

bool has_room(ferry_ctx *ctx, size_t size) {
  const ferry_device_info info = device_info(ctx);
  if (info.max_alloc_bytes < size)
    WARN("skipped: the largest buffer on " << info.name << " is " << info.max_alloc_bytes << " bytes");
  return info.max_alloc_bytes >= size;
}

bool is_held(ferry_stream *stream) {
  return ferry_event_wait(record(stream), glance.count()) == FERRY_ERR_TIMEOUT;
}

bool waits_for(Gate &gate, const std::function<ferry_status()> &blocking_call) {
  auto done = std::async(std::launch::async, [&] { must(blocking_call()); });
  const bool waited = done.wait_for(glance) == std::future_status::timeout;
  gate.open();
  done.get();
  return waited;
}

void queue_failure(ferry_stream *stream, const std::vector<ferry_arg> &args, ferry_status status) {
  const auto fail = [status](ferry_status) { return status; };
  call(stream, fail, args);
}

void queue_increment(ferry_stream *stream, ferry_buffer *buffer, size_t offset, size_t size) {
  const auto increment = [bytes = std::span(host_pointer(buffer) + offset, size)](ferry_status) {
    for (uint8_t &byte : bytes)
      ++byte;
    return FERRY_OK;
  };
  call(stream, increment, {arg(buffer, FERRY_INOUT, offset, size)});
}

Loan::~Loan() { comes_back(); }

ferry_status Loan::try_wrap(ferry_ctx *ctx, uint32_t flags, size_t offset, size_t size, ferry_buffer **out) {
  const auto count = [](void *user) { ++static_cast<Loan *>(user)->releases; };
  const ferry_status status = ferry_buffer_wrap(ctx, bytes.data() + offset, size, flags, count, this, out);
  wraps_ += status == FERRY_OK;
  return status;
}

Buffer Loan::wrap(ferry_ctx *ctx, uint32_t flags) {
  Buffer buffer;
  must(try_wrap(ctx, flags, 0, bytes.size(), buffer.out()));
  return buffer;
}

bool Loan::comes_back() const {
  return eventually([this] { return releases >= wraps_; }) && releases == wraps_;
}

} // namespace ferry::test
