/* Preloaded by test_save_faults.py, which sets these variables to make a save's system calls fail or wait. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

char failing[16]; /* The name of a step. */
atomic_int failure = EIO, no_tmpfile, hold_flushes, held_flushes;
char steps[64]; /* The first letter of each step after the writes, in order. */

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static int fails(const char *step) {
  if (strcmp(failing, step) != 0)
    return 0;
  errno = failure;
  return 1;
}

static int logged_fails(const char *step) {
  static atomic_uint count;
  steps[count++ % (sizeof steps - 1)] = step[0];
  return fails(step);
}

int openat(int folder, const char *name, int flags, ...) {
  const int unnamed = (flags & O_TMPFILE) == O_TMPFILE, creates = unnamed || (flags & O_CREAT);
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (unnamed && no_tmpfile) {
    errno = EOPNOTSUPP;
    return -1;
  }
  return creates && fails("create") ? -1 : REAL(openat)(folder, name, flags, mode);
}

int fallocate(int file, int mode, off_t offset, off_t size) {
  return fails("extend") ? -1 : REAL(fallocate)(file, mode, offset, size);
}

ssize_t pwritev(int file, const struct iovec *pieces, int count, off_t offset) {
  return fails(offset == 0 ? "header" : "write") ? -1 : REAL(pwritev)(file, pieces, count, offset);
}

int fsync(int file) {
  struct stat status;
  if (fstat(file, &status) == 0 && S_ISDIR(status.st_mode))
    return logged_fails("directory") ? -1 : REAL(fsync)(file);
  for (held_flushes += hold_flushes; hold_flushes;)
    usleep(1000);
  return logged_fails("flush") ? -1 : REAL(fsync)(file);
}

int fdatasync(int file) { return logged_fails("sync") ? -1 : REAL(fdatasync)(file); }

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
  return fails("link") ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to) {
  return logged_fails("rename") ? -1 : REAL(renameat)(from_folder, from, to_folder, to);
}
