// Writes to files that are still queued when the process exits.
#include "process/case.hpp"
#include "support/files.hpp"

#include <algorithm>
#include <thread>

using namespace ferry::test;

namespace {

constexpr size_t piece = 256 * KiB, pieces = 64;

/// Runs `queue` in a child, which exits inside it. Returns what that printed.
std::string leave_in_child(const std::function<void()> &queue) {
  const TempFile printed;
  in_child(std::_Exit, [&] {
    or_errno(dup2(printed.open(), STDERR_FILENO), "dup2");
    queue();
  });
  const Bytes text = printed.read();
  return {text.begin(), text.end()};
}

[[noreturn]] void write_and_exit(ferry_buffer *file, ferry_buffer *source, ferry_stream *stream) {
  for (size_t index = 0; index < pieces; ++index)
    must(ferry_buffer_copy_async(file, index * piece, source, 0, piece, stream));
  must(ferry_buffer_flush_async(file, stream));
  std::exit(0);
}

} // namespace

/// They are behind a host function, so none has started.
PROCESS_CASE(exit_finishes_writes_to_files) {
  const TempFile file;
  Bytes bytes = pattern(piece);
  const std::string printed = leave_in_child([&] {
    const Ctx ctx = make_ctx(arguments.at(0));
    const Stream stream = make_stream(ctx);
    call(stream, [](ferry_status) {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      return FERRY_OK;
    });
    write_and_exit(file.wrap(ctx, 0, pieces * piece), wrap(ctx, bytes.data(), piece), stream);
  });
  expect(printed.empty(), "the child printed: " + printed);
  expect(file.read() == repeated(bytes, pieces * piece), "the file lacks some of the writes");
}

/// They are behind a host function that never returns.
PROCESS_CASE(exit_reports_writes_that_it_abandons) {
  const TempFile file;
  const std::string printed = leave_in_child([&] {
    const Rig rig(arguments.at(0), piece);
    call(rig.stream, [](ferry_status) {
      std::this_thread::sleep_for(std::chrono::hours(1));
      return FERRY_OK;
    });
    write_and_exit(file.wrap(rig.ctx, 0, pieces * piece), rig.buffer, rig.stream);
  });
  expect_contains(printed, std::to_string(pieces + 1) + " writes to files unfinished");
  expect(std::ranges::count(printed, '\n') == 1, "the child printed other than one line: " + printed);
}
