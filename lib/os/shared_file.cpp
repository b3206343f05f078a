#include "os/shared_file.hpp"

#include "support/hash.hpp"

#include <cstdlib>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

namespace ferry {
namespace {

/// A file is on offer while it has this mode.
constexpr mode_t offered_mode = S_IRUSR | S_IWUSR;

std::string link_target(const std::string &path) {
  char text[128];
  return {text, static_cast<size_t>(std::max<ssize_t>(readlink(path.c_str(), text, sizeof text), 0))};
}

uint64_t this_pid_space() { return hash(link_target("/proc/self/ns/pid")); }

std::string name_of(const FileOffer &offer) {
  return concat("gpuferry-", hexadecimal(offer.id[0]), "-", hexadecimal(offer.id[1]));
}

void check_descriptors(int error) {
  if (error == EMFILE || error == ENFILE)
    fail(FERRY_ERR_OUT_OF_MEMORY,
         "no file descriptor is left, and a shared buffer needs one; share views of ",
         "fewer, larger buffers, or raise `ulimit -n`");
}

uint64_t this_machine() {
  const File file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  check_descriptors(file ? 0 : errno);
  return file ? hash(file.read_all()) : 0;
}

FileOffer new_offer() {
  FileOffer offer{};
  while (getrandom(offer.id.data(), sizeof offer.id, 0) != sizeof offer.id)
    if (errno != EINTR)
      fail_system("getrandom");
  offer.machine = this_machine();
  offer.pid_space = this_pid_space();
  offer.user = geteuid();
  // It differs from getpid() where /proc is that of an outer namespace.
  offer.process = static_cast<uint32_t>(std::strtoul(link_target("/proc/self").c_str(), nullptr, 10));
  if (offer.process == 0)
    fail(FERRY_ERR_UNSUPPORTED, "buffers are shared through /proc, which is not mounted");
  return offer;
}

int create(const FileOffer &offer) {
  const int descriptor = memfd_create(name_of(offer).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (descriptor < 0) {
    check_descriptors(errno);
    fail_system("memfd_create");
  }
  return descriptor;
}

bool lock(const File &file, int how) noexcept {
  while (flock(file.descriptor(), how) != 0)
    if (errno != EINTR)
      return false;
  return true;
}

[[noreturn]] void fail_stale(const FileOffer &offer) {
  fail(FERRY_ERR_INVALID, "the ticket is stale: process ", offer.process, " has released the buffer, or has ",
       "ended; the exporter must hold it until it has been imported");
}

void check_user(uint32_t user) {
  if (user != geteuid())
    fail(FERRY_ERR_INVALID, "the ticket is of user ", user, ", and this process runs as user ", geteuid(),
         "; only the same user can import a buffer");
}

[[noreturn]] void fail_unreachable(const FileOffer &offer, int error) {
  check_descriptors(error);
  if (offer.pid_space != this_pid_space())
    fail(FERRY_ERR_INVALID, "the ticket is from another PID namespace; containers that share buffers must ",
         "share that too");
  if (error == EACCES || error == EPERM)
    fail(FERRY_ERR_INVALID, "the ticket is stale, or the system hides process ", offer.process,
         " from this one; an exporter that has changed its user or capabilities must call ",
         "prctl(PR_SET_DUMPABLE, 1)");
  if (error == ENOENT || error == ESRCH)
    fail_stale(offer);
  fail_with_errno(error, concat("cannot reach the buffer of process ", offer.process));
}

int open_offered(const FileOffer &offer) {
  if (offer.machine != this_machine())
    fail(FERRY_ERR_INVALID,
         "the ticket is from another machine, or from before a reboot; buffers are shared ",
         "only within a machine");
  check_user(offer.user);
  // The descriptor may stand for anything by now, such as a device, so it is not opened until it is known.
  const std::string theirs = concat("/proc/", offer.process, "/fd/", offer.descriptor);
  const File place(open(theirs.c_str(), O_PATH | O_CLOEXEC));
  const int error = place ? ENOENT : errno;
  const std::string path = concat("/proc/self/fd/", place.descriptor());
  if (!place || link_target(path).find(concat("memfd:", name_of(offer))) == std::string::npos)
    fail_unreachable(offer, error);
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0)
    fail_unreachable(offer, errno == EACCES ? ENOENT : errno); // Its mode says that it is withdrawn.
  return descriptor;
}

std::byte *map(const File &file, size_t size) {
  void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (pages == MAP_FAILED)
    fail_system("cannot map ", size, " bytes of shared memory");
  madvise(pages, size, MADV_HUGEPAGE);
  return static_cast<std::byte *>(pages);
}

} // namespace

OfferedFile::OfferedFile(size_t size) : offer_(new_offer()), file_(create(offer_)) {
  // Going past that limit would end the process.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
    fail(FERRY_ERR_OUT_OF_MEMORY, "shared memory counts as a file, and `ulimit -f` allows ", limit.rlim_cur,
         " bytes");
  const int descriptor = file_.descriptor();
  if (fchmod(descriptor, offered_mode) != 0 || ftruncate(descriptor, static_cast<off_t>(size)) != 0 ||
      fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    fail_system("cannot make ", size, " bytes of shared memory");
  offer_.descriptor = static_cast<uint64_t>(descriptor);
}

void OfferedFile::withdraw() const noexcept { fchmod(file_.descriptor(), 0); }

bool OfferedFile::unused(bool wait) const noexcept { return lock(file_, LOCK_EX | (wait ? 0 : LOCK_NB)); }

// The lock comes before the look at the mode, so either this sees the withdrawal or unused() sees this.
TakenFile::TakenFile(const FileOffer &offer, size_t size) : file_(open_offered(offer)) {
  struct stat status {};
  if (!lock(file_, LOCK_SH | LOCK_NB) || fstat(file_.descriptor(), &status) != 0)
    fail_unreachable(offer, errno == EWOULDBLOCK ? ENOENT : errno);
  check_user(status.st_uid);
  if ((status.st_mode & ACCESSPERMS) != offered_mode)
    fail_stale(offer);
  if (static_cast<uint64_t>(status.st_size) != size)
    fail(FERRY_ERR_INVALID, "the ticket is damaged: it tells of ", size, " bytes, but there are ",
         status.st_size);
}

// Closing would not end the lock while a mapping or a forked child has the file.
TakenFile::~TakenFile() { lock(file_, LOCK_UN); }

SharedPages::SharedPages(const File &file, size_t size) : bytes_(map(file, size)), size_(size) {}

SharedPages::~SharedPages() { munmap(bytes_, size_); }

} // namespace ferry
