// The parent of a fork(), such as a program that has started a data loader's workers.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

#include <sys/wait.h>
#include <unistd.h>

using namespace ferry::test;

namespace {

/// While it lives, the parent's private pages are copied when the parent writes them.
class IdleChild {
public:
  IdleChild() {
    REQUIRE(pipe(ends_.data()) == 0);
    process_ = fork();
    if (process_ == 0) {
      close(ends_[1]);
      char unused = 0;
      _exit(static_cast<int>(read(ends_[0], &unused, 1)));
    }
    REQUIRE(process_ > 0);
  }
  IdleChild(const IdleChild &) = delete;
  ~IdleChild() {
    close(ends_[0]);
    close(ends_[1]);
    waitpid(process_, nullptr, 0);
  }

private:
  std::array<int, 2> ends_{};
  pid_t process_ = 0;
};

} // namespace

// If such a page is pinned, the device may go on using the old one, which is now the child's.
TEST_CASE("write, fork, write and read: the device sees the parent's pages", "[fork]") {
  FOR_EACH_DEVICE();
  const Kind kind = GENERATE(Kind::wrapped, Kind::pinned, Kind::pinned_wrap);
  CAPTURE(kind);
  const Rig rig(device, 3 * MiB + 1);
  const Buffer sent = make_buffer(rig.ctx, kind, pattern(rig.size, 1));
  const Buffer received = make_buffer(rig.ctx, kind, pattern(rig.size, 2));
  const auto round_trip = [&](const Bytes &bytes) {
    std::copy(bytes.begin(), bytes.end(), host_pointer(sent));
    std::fill_n(host_pointer(received), rig.size, 0);
    CHECK_OK(ferry_buffer_copy(rig.buffer, 0, sent, 0, rig.size));
    CHECK_OK(ferry_buffer_copy(received, 0, rig.buffer, 0, rig.size));
    CHECK_BYTES(std::span(host_pointer(received), rig.size), bytes);
  };
  round_trip(pattern(rig.size, 3));
  const IdleChild child;
  round_trip(pattern(rig.size, 4));
}
