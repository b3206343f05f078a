#include "plan/copy.hpp"

#include "os/log.hpp"

namespace ferry {
namespace {

/// A blocking call can wait for the peer probe, and so knows its route for sure.
std::vector<Command> plan_unusual_copy(Endpoint dst, Endpoint src, size_t size, Operation &operation) {
  std::vector<Command> commands;
  if (overlap_on_device(dst, src, size)) {
    plan_overlapping_copy(dst, src, size, operation.scratch(*dst.owner, std::min(size, most_scratch_bytes)),
                          commands);
  } else {
    peer_copy_works(*dst.owner, *src.owner);
    commands.push_back(plan_copy(dst, src, size, nullptr));
  }
  return commands;
}

/// A vendor's copy that may block needs a library thread. Through the ring, a small one needs none.
bool prefers_ring(const Engine &engine, size_t size) noexcept {
  return size <= SmallCopy::most_bytes && (!engine.caps().direct_pageable || engine.caps().pageable_blocks);
}

/// The short path from a raw pointer to a block of the stream's device, for which no Operation is needed.
bool write_plain_memory(const Place &dst, std::byte *src, size_t size, Stream &stream) {
  Context &context = stream.context();
  const Buffer &buffer = *dst.buffer;
  if (size >= least_source_to_ask_about || !buffer.block() || buffer.on_host() ||
      &buffer.context() != &context || !prefers_ring(context, size) || this_caller.task)
    return false;
  Allocation &block = buffer.block()->allocation();
  const Use target{&block, block.poison.get(), buffer.bytes(dst.offset, size), context.id(), Access::write};
  const Use source = address_index::plain_read(Range::at(src, size));
  if (!source.allocation ||
      !stream.lane().write_at_once("copy", source, target, {dst.address(), {src}}, size).clock)
    return false;
  if (logging.load(std::memory_order_relaxed))
    log_copy(&buffer, nullptr, size, Route::staged);
  return true;
}

} // namespace

void plan_overlapping_copy(const Endpoint &dst, const Endpoint &src, size_t size,
                           const std::optional<driver::Address> &scratch, std::vector<Command> &commands) {
  if (!scratch)
    return commands.push_back({nullptr, Route::staged, size, Copy{dst.address, src.address}});
  for (size_t done = 0, step = 0; done < size; done += step) {
    step = std::min(most_scratch_bytes, size - done);
    const size_t offset = dst.address.offset > src.address.offset ? size - done - step : done;
    commands.push_back({dst.owner, Route::device, step, Copy{*scratch, src.address + offset}, false});
    commands.push_back({dst.owner, Route::device, step, Copy{dst.address + offset, *scratch}});
  }
}

void log_copy(const Buffer *dst, const Buffer *src, size_t size, Route route) {
  log_debug("copy of ", size, " bytes from ", describe(src), " to ", describe(dst), ": route ",
            route_name(route));
}

[[gnu::noinline]] void copy(const Place &dst, const Place &src, size_t size, Stream *stream) {
  if (size == 0 || (stream && !src.buffer && write_plain_memory(dst, src.raw, size, *stream)))
    return;
  Operation operation(stream);
  operation.use(src, size, Access::read, "src");
  operation.use(dst, size, Access::write, "dst");
  const Endpoint to = operation.endpoint(dst, src, size);
  const Endpoint from = operation.endpoint(src, dst, size, Access::read);
  CommandOf<Copy> command = plan_copy(to, from, size, operation.context());
  if (stream && command.route == Route::direct && command.engine == &stream->context() &&
      prefers_ring(stream->context(), size))
    command = {nullptr, Route::staged, size, command.payload};
  const auto run = [&](Commands commands) {
    if (logging)
      log_copy(dst.buffer, src.buffer, size, commands[0].route);
    stream ? operation.submit("copy", commands)
           : operation.run("copy", commands, (dst.buffer ? dst : src).buffer->context());
  };
  if (overlap_on_device(to, from, size) || (!stream && command.route == Route::peer))
    run(plan_unusual_copy(to, from, size, operation));
  else
    run(std::array<Command, 1>{command});
}

Route route_between(const Buffer &dst, const Buffer &src) {
  Operation operation(nullptr);
  const size_t size = std::min(dst.size(), src.size());
  const auto endpoint = [&](const Buffer &buffer, const Buffer &other) {
    Endpoint end =
        operation.endpoint({buffer, 0}, {other, 0}, size, &buffer == &src ? Access::read : Access::write);
    if (!buffer.on_host() && !buffer.in_file() && !end.address.session) // An empty buffer has no address.
      end = {{nullptr, &buffer.context().session(), end.owner}, end.owner};
    return end;
  };
  const Route route = choose_route(endpoint(dst, src), endpoint(src, dst));
  return route == Route::peer && !peer_copy_works(dst.context(), src.context()) ? Route::staged : route;
}

Ref<Buffer> transfer(Context &to, Buffer &src, size_t offset, size_t size, bool may_share, Stream &stream) {
  if (may_share && &to == &src.context() && !src.in_file())
    return size == src.size() ? Ref(src) : src.view(offset, size, 0);
  Ref<Buffer> result = Buffer::allocate(to, size, false, &stream.lane(), callers_wait_policy());
  copy({*result, 0}, {src, offset}, size, &stream);
  return result;
}

} // namespace ferry
