// usage: ferry_traced SCENARIO DEVICE [DEVICE]. trace_test.py knows what each scenario should leave.
#include "support/arrays.hpp"
#include "support/files.hpp"
#include "support/gate.hpp"
#include "support/kernels.hpp"
#include "support/rig.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <map>
#include <random>

using namespace ferry::test;

namespace {

using Devices = std::vector<std::string>;

/// Sizes tell the copies apart.
void copy(ferry_buffer *dst, ferry_buffer *src, size_t size, ferry_stream *stream) {
  must(ferry_buffer_copy_async(dst, 0, src, 0, size, stream));
}

void every_kind(const Devices &devices) {
  const Rig rig(devices[0]);
  std::cout << route(rig.buffer, rig.spare);
  copy(rig.buffer, rig.spare, 100, rig.stream);
  const ferry_copy pieces[] = {{rig.buffer, 0, rig.spare, 100, 10}, {rig.buffer, 50, rig.spare, 0, 20}};
  must(ferry_buffer_copy_batch_async(pieces, 2, rig.stream));
  must(copy_array(rig.buffer, {FERRY_I32, {5}}, rig.spare, {FERRY_I32, {5}, {8}}, rig.stream));
  must(ferry_buffer_fill_async(rig.buffer, 0, 40, "x", 1, rig.stream));
  const ferry_arg output = arg(rig.buffer, FERRY_OUT);
  must(ferry_stream_begin_native(rig.stream, &output, 1));
  must(ferry_stream_end_native(rig.stream, FERRY_OK));
  call(rig.stream, [](ferry_status) { return FERRY_ERR_DRIVER; });
  ferry_stream_sync(rig.stream);
  must(ferry_buffer_write(rig.buffer, 0, "1234567", 7));
}

void kernel(const Devices &devices) {
  const Rig rig(devices[0]);
  const uint64_t count = usual_block;
  launch(make_kernel(rig.ctx, add1_source, "add1"), count,
         {arg(rig.buffer, FERRY_OUT), arg(rig.spare, FERRY_IN), value(count)}, rig.stream);
}

void waits(const Devices &devices) {
  const Rig from(devices[0]);
  const Rig to(devices[1]);
  const Buffer third = alloc(from.ctx, from.size);
  must(ferry_ctx_sync(from.ctx));
  must(ferry_ctx_sync(to.ctx));
  const Gate gate(from.stream);
  copy(from.buffer, from.spare, 101, from.stream);
  copy(to.buffer, from.buffer, 102, to.stream);
  copy(to.spare, from.buffer, 103, to.stream); // Its stream has waited already.
  copy(from.spare, third, 104, from.other);
  copy(to.spare, third, 105, to.other);
  must(ferry_stream_wait(from.stream, record(to.other)));
}

/// Streams that wait for each other, of which only one is ever asked how far it is. Prints the waits.
void tangle(const Devices &devices) {
  const Ctx ctx = make_ctx(devices[0]);
  const Stream streams[] = {make_stream(ctx), make_stream(ctx), make_stream(ctx)};
  const Buffer buffers[] = {alloc(ctx, 64), alloc(ctx, 64), alloc(ctx, 64), alloc(ctx, 64)};
  std::minstd_rand random; // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 300; ++round) {
    const size_t dst = random() % 4;
    const size_t src = (dst + 1 + random() % 3) % 4;
    copy(buffers[dst], buffers[src], 64, streams[random() % 3]);
  }
  for (const Buffer &buffer : buffers)
    must(ferry_buffer_fill_async(buffer, 0, 64, "x", 1, streams[0]));
  must(ferry_stream_sync(streams[0]));
  std::cout << stats_of(ctx).waits_inserted << std::flush;
  std::raise(SIGKILL);
}

void narrowing(const Devices &devices) {
  const Rig from(devices[0]);
  const Rig to(devices[1]);
  must(copy_array(to.buffer, {FERRY_F16, {3, 10}}, from.buffer, {FERRY_F64, {10}}, to.stream));
  must(ferry_stream_sync(to.stream));
  std::cout << stats_of(to.ctx).copied_staged;
}

void files(const Devices &devices) {
  const Rig rig(devices[0]);
  const TempFile file(rig.all(0));
  const Buffer stored = file.wrap(rig.ctx);
  Gate gate(rig.stream);
  copy(stored, rig.buffer, 101, rig.stream);
  must(ferry_buffer_flush_async(file.wrap(rig.ctx), rig.other));
  gate.open();
  must(copy_array(rig.spare, {FERRY_I32, {5}}, stored, {FERRY_I32, {5}, {8}}, rig.other));
  const ferry_copy pieces[] = {{stored, 0, rig.spare, 100, 10}, {stored, 50, rig.spare, 0, 20}};
  must(ferry_buffer_copy_batch_async(pieces, 2, rig.other));
  fill(stored, 1, rig.other, 0, 40);
  must(ferry_stream_sync(rig.other));
  file.resize(0);
  copy(rig.buffer, stored, 102, rig.other);
  ferry_stream_sync(rig.other);
}

void unfinished(const Devices &devices) {
  const Rig rig(devices[0]);
  copy(rig.buffer, rig.spare, 101, rig.stream);
  must(ferry_stream_sync(rig.stream));
  const ferry_arg output = arg(rig.buffer, FERRY_OUT);
  must(ferry_stream_begin_native(rig.stream, &output, 1));
  copy(rig.spare, rig.buffer, 102, rig.other);
  std::exit(0); // NOLINT(concurrency-mt-unsafe)
}

void killed(const Devices &devices) {
  const Rig rig(devices[0]);
  copy(rig.buffer, rig.spare, 101, rig.stream);
  must(ferry_stream_sync(rig.stream));
  std::raise(SIGKILL);
}

void forked(const Devices &) {
  const Rig rig("host");
  copy(rig.buffer, rig.spare, 101, rig.stream);
  for (const bool uses_library : {false, true}) {
    const pid_t child = fork();
    if (child == 0) {
      if (uses_library) {
        const Rig own("host");
        copy(own.buffer, own.spare, 102, own.stream);
        std::cout << getpid() << std::flush;
      }
      std::exit(0); // NOLINT(concurrency-mt-unsafe)
    }
    waitpid(child, nullptr, 0);
  }
  copy(rig.buffer, rig.spare, 103, rig.stream);
}

void copy_many(const Rig &rig, size_t count) {
  for (size_t index = 0; index < count; ++index)
    copy(rig.buffer, rig.spare, 101, rig.stream);
}

void backlog(const Devices &devices) {
  const Rig rig(devices[0]);
  const Gate gate(rig.stream);
  copy_many(rig, 20'000);
}

/// Prints by how many KiB its memory grew.
void long_run(const Devices &devices) {
  const auto peak = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const Rig rig(devices[0]);
  copy_many(rig, 1000);
  const auto before = peak();
  copy_many(rig, 50'000);
  std::cout << peak() - before;
}

void full_disk(const Devices &devices) {
  const rlimit limit{10'000, 10'000};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &limit);
  copy_many(Rig(devices[0]), 1000);
}

} // namespace

int main(int count, char **words) try {
  const std::map<std::string, void (*)(const Devices &)> scenarios{
      {"every_kind", every_kind}, {"kernel", kernel}, {"waits", waits},         {"unfinished", unfinished},
      {"killed", killed},         {"forked", forked}, {"backlog", backlog},     {"long_run", long_run},
      {"full_disk", full_disk},   {"tangle", tangle}, {"narrowing", narrowing}, {"files", files}};
  scenarios.at(words[1])({words + 2, words + count});
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what();
  return 1;
}
