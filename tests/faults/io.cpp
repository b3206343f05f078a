// Replaces the C library's calls that read, write, flush and extend files. Only scratch files are affected.
#include "countdown.hpp"
#include "fault.hpp"
#include "support/scratch_file.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <dlfcn.h>
#include <sys/uio.h>
#include <utility>

namespace ferry::test {
namespace {

enum class Effect : uint8_t {
  fails,
  fails_midway, ///< Half of the bytes move, and the thread's next such call fails, as when a disk fills up.
  end_of_file,
  one_byte,
  one_byte_short,
  halves_from_then_on
};

struct Mishap {
  std::string_view function;
  Effect effect;
  int error = 0;
};

using enum Effect;
constexpr Mishap mishaps[] = {{"preadv", fails, EIO},
                              {"preadv", fails_midway, EIO},
                              {"preadv", end_of_file},
                              {"preadv", fails, EINTR},
                              {"preadv", fails_midway, EINTR},
                              {"preadv", one_byte},
                              {"preadv", one_byte_short},
                              {"preadv", halves_from_then_on},
                              {"pwritev", fails, EIO},
                              {"pwritev", fails_midway, ENOSPC},
                              {"pwritev", fails, EINTR},
                              {"pwritev", fails_midway, EINTR},
                              {"pwritev", one_byte},
                              {"pwritev", one_byte_short},
                              {"pwritev", halves_from_then_on},
                              {"fdatasync", fails, EIO},
                              {"fdatasync", fails, ENOSPC},
                              {"fdatasync", fails, EINTR},
                              {"fallocate", fails, EIO},
                              {"fallocate", fails, ENOSPC},
                              {"fallocate", fails_midway, ENOSPC},
                              {"fallocate", fails, EINTR},
                              {"fallocate", fails, EOPNOTSUPP},
                              // With these, fallocate is never supported.
                              {"ftruncate", fails, EIO},
                              {"ftruncate", fails, EINTR}};

constinit std::atomic<const Mishap *> armed{nullptr};
constinit Countdown calls;
constinit thread_local int next_error = 0;

bool is_scratch(const std::filesystem::path &link) {
  std::error_code closed;
  return std::filesystem::read_symlink(link, closed).native().find(ScratchFile::name) != std::string::npos;
}

/// The armed mishap, if it is for that function and the descriptor is a scratch file's.
const Mishap *armed_for(std::string_view function, int fd) {
  const Mishap *mishap = armed.load(relaxed);
  return mishap && mishap->function == function && is_scratch("/proc/self/fd/" + std::to_string(fd))
             ? mishap
             : nullptr;
}

/// What happens to this call, or null.
const Mishap *strike(std::string_view function, int fd) {
  const Mishap *mishap = armed_for(function, fd);
  if (!mishap)
    return nullptr;
  return calls.tick() || (mishap->effect == halves_from_then_on && !calls.running()) ? mishap : nullptr;
}

int fail_with(int code) {
  errno = code;
  return -1;
}

/// The C library's own, or a sanitizer's.
template <auto &Function>
auto *real(const char *name) {
  static const auto found = reinterpret_cast<decltype(&Function)>(dlsym(RTLD_NEXT, name));
  return found;
}

template <auto &Function>
ssize_t transfer(const char *name, int fd, const iovec *pieces, int count, off_t offset) {
  if (next_error != 0)
    return fail_with(std::exchange(next_error, 0));
  const Mishap *mishap = strike(name, fd);
  if (!mishap)
    return real<Function>(name)(fd, pieces, count, offset);
  if (mishap->effect == end_of_file)
    return 0;

  std::vector<iovec> kept(pieces, pieces + count);
  size_t total = 0;
  for (const iovec &piece : kept)
    total += piece.iov_len;
  size_t allowed = mishap->effect == one_byte ? 1 : mishap->effect == one_byte_short ? total - 1 : total / 2;
  if ((fcntl(fd, F_GETFL) & O_DIRECT) != 0) // The kernel takes only whole blocks.
    allowed -= allowed % 4096;
  if (mishap->error != 0 && (mishap->effect == fails || allowed == 0))
    return fail_with(mishap->error);
  if (allowed == 0)
    allowed = total;
  for (iovec &piece : kept)
    allowed -= piece.iov_len = std::min(piece.iov_len, allowed);
  next_error = mishap->error;
  return real<Function>(name)(fd, kept.data(), count, offset);
}

std::string describe(const Mishap &mishap) {
  static constexpr const char *effects[] = {
      "giving ",         "stopping midway with ",   "meeting the end of the file",
      "moving one byte", "moving all but one byte", "moving half from then on"};
  return std::string(mishap.function) + ' ' + effects[static_cast<size_t>(mishap.effect)] +
         (mishap.error != 0 ? '"' + std::string(std::strerror(mishap.error)) + '"' : "");
}

} // namespace

std::vector<Fault> io_faults() {
  std::vector<Fault> faults;
  for (const Mishap &mishap : mishaps) {
    Fault fault{describe(mishap),
                [&mishap](uint64_t nth) {
                  calls.start(nth);
                  armed = nth != 0 ? &mishap : nullptr;
                },
                [] { return calls.running(); },
                {}};
    fault.certain = true;
    if (mishap.effect == end_of_file || mishap.error == EIO || mishap.error == ENOSPC) {
      fault.statuses = {FERRY_ERR_IO};
      fault.mention = mishap.error != 0 ? std::strerror(mishap.error) : "offset";
    }
    faults.push_back(std::move(fault));
  }
  return faults;
}

size_t scratch_descriptors() {
  const std::filesystem::directory_iterator all("/proc/self/fd");
  return std::count_if(begin(all), end(all), is_scratch);
}

} // namespace ferry::test

using namespace ferry::test;

extern "C" ssize_t preadv(int fd, const iovec *pieces, int count, off_t offset) {
  return transfer<preadv>("preadv", fd, pieces, count, offset);
}

extern "C" ssize_t pwritev(int fd, const iovec *pieces, int count, off_t offset) {
  return transfer<pwritev>("pwritev", fd, pieces, count, offset);
}

extern "C" int fdatasync(int fd) {
  const Mishap *mishap = strike("fdatasync", fd);
  return mishap ? fail_with(mishap->error) : real<fdatasync>("fdatasync")(fd);
}

// ext4 keeps what it had allocated when the disk filled up.
extern "C" int fallocate(int fd, int mode, off_t offset, off_t size) {
  if (armed_for("ftruncate", fd))
    return fail_with(EOPNOTSUPP);
  const Mishap *mishap = strike("fallocate", fd);
  if (!mishap)
    return real<fallocate>("fallocate")(fd, mode, offset, size);
  if (mishap->effect == fails_midway)
    real<fallocate>("fallocate")(fd, mode, offset, size / 2);
  return fail_with(mishap->error);
}

extern "C" int ftruncate(int fd, off_t size) noexcept {
  const Mishap *mishap = strike("ftruncate", fd);
  return mishap ? fail_with(mishap->error) : real<ftruncate>("ftruncate")(fd, size);
}
