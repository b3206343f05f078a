/* Sends a file through every device in turn to a temporary file, and compares the two.
 *
 * Both files are buffers, so reading and writing them are hops like the others. The file travels as
 * asynchronous chunks on several streams, and each chunk changes stream at every hop. There is no event
 * here: gpuferry sees which bytes a copy reads, and orders it after the copy that wrote them. A large file
 * goes one window at a time, so memory and temporary space stay bounded.
 */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): for clock_gettime. */
#define _FILE_OFFSET_BITS 64    /* NOLINT(bugprone-reserved-identifier): for files over 2 GiB. */

#include <gpuferry/ferry.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "usage: relay FILE\n"
    "Sends FILE through every device in turn to a temporary file, and compares the bytes.\n"
    "FILE is only read. Temporary files go to $TMPDIR or /tmp, and take 128 MiB at most.\n";

enum {
  STREAMS = 4,
  MIN_CHUNK = 64 << 10,
  CHUNKS_PER_WINDOW = 16,
  MAX_WINDOW = 64 << 20,
  PIECE = 256 << 10, /* What the program itself reads at a time. */
};

/* The file to send, and where its current window can be read. */
typedef struct {
  const char *path;
  int fd;
  struct stat status; /* As of its opening. */
  bool spooled;       /* Whether each window is first copied to a temporary file. */
  int window_fd;
  uint64_t window_offset;
} Input;

/* A place that the bytes pass through. */
typedef struct {
  ferry_device_info device;
  ferry_ctx *ctx;
  ferry_stream *streams[STREAMS];
  ferry_buffer *buffer;
  double seconds; /* Spent on the hop that ends here, when it ran alone. */
} Stop;

typedef struct {
  Input input;
  int output_fd;
  Stop *stops; /* The first and the last are the files. Those next to them are on the host. */
  size_t count;
  size_t window;
  uint64_t bytes; /* Relayed so far. */
  double seconds; /* Spent on the whole way, with the hops overlapping. */
} Relay;

/* The width of the progress line that is on the terminal now. */
static int progress_width;

static void erase_progress(void) {
  if (progress_width > 0)
    fprintf(stderr, "\r%*s\r", progress_width, "");
  progress_width = 0;
}

/* The line never gets shorter, so each covers the last. */
static void show_progress(const Relay *relay) {
  if (!isatty(STDERR_FILENO))
    return;
  const double done = (double)relay->bytes / (1 << 20),
               total = (double)relay->input.status.st_size / (1 << 20);
  fputc('\r', stderr);
  progress_width = relay->input.spooled ? fprintf(stderr, "relay: %.1f MiB", done)
                                        : fprintf(stderr, "relay: %.1f of %.1f MiB (%d%%)", done, total,
                                                  (int)(100 * done / total));
}

__attribute__((format(printf, 1, 2))) _Noreturn static void fail(const char *format, ...) {
  erase_progress();
  va_list values;
  va_start(values, format);
  fputs("relay: ", stderr);
  vfprintf(stderr, format, values); /* NOLINT(clang-analyzer-valist.Uninitialized): it has been started. */
  fputc('\n', stderr);
  va_end(values);
  exit(EXIT_FAILURE);
}

static void check(ferry_status status) {
  if (status != FERRY_OK)
    fail("%s", ferry_last_error());
}

_Noreturn static void fail_to_read(const char *path) { fail("cannot read '%s': %s", path, strerror(errno)); }

static const char *temporary_folder(void) {
  const char *folder = getenv("TMPDIR");
  return folder && *folder ? folder : "/tmp";
}

_Noreturn static void fail_in_temporary_file(void) {
  fail("cannot use a temporary file in '%s': %s; set TMPDIR to another folder", temporary_folder(),
       strerror(errno));
}

/* It has no name, so nothing is left behind however the program ends. */
static int open_temporary_file(void) {
  char path[PATH_MAX + sizeof "/relay-XXXXXX"];
  snprintf(path, sizeof path, "%.*s/relay-XXXXXX", PATH_MAX, temporary_folder());
  const int fd = mkstemp(path);
  if (fd < 0 || unlink(path) != 0)
    fail_in_temporary_file();
  return fd;
}

/* Only a regular file can be a buffer. So a pipe is spooled, and so are the files of /proc and /sys, whose
 * size is not that of their contents. */
static Input open_input(const char *path) {
  Input input = {.path = path, .fd = open(path, O_RDONLY)};
  if (input.fd < 0 || fstat(input.fd, &input.status) != 0)
    fail_to_read(path);
  char tail[2];
  input.spooled = !S_ISREG(input.status.st_mode) || input.status.st_size == 0 ||
                  pread(input.fd, tail, sizeof tail, input.status.st_size - 1) != 1;
  input.window_fd = input.spooled ? open_temporary_file() : input.fd;
  return input;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static size_t at_most(size_t size, uint64_t limit) { return size < limit ? size : (size_t)limit; }

/* Moves on to the window that starts `done` bytes into the input. Returns its size, which is 0 at the end. */
static size_t next_window(Input *input, uint64_t done, size_t most) {
  if (!input->spooled) {
    input->window_offset = done;
    return at_most(most, (uint64_t)input->status.st_size - done);
  }
  static char piece[PIECE];
  size_t size = 0;
  while (size < most) {
    const ssize_t got = read(input->fd, piece, at_most(PIECE, most - size));
    if (got < 0)
      fail_to_read(input->path);
    if (got == 0)
      break;
    for (ssize_t at = 0, wrote = 0; at < got; at += wrote) {
      wrote = pwrite(input->window_fd, piece + at, (size_t)(got - at), (off_t)size + at);
      if (wrote < 0)
        fail_in_temporary_file();
    }
    size += (size_t)got;
  }
  return size;
}

static bool is_file(const Relay *relay, size_t stop) { return stop == 0 || stop == relay->count - 1; }

/* "host" is always the last device, so between the files the way is the host and then every device. With no
 * other device, that is one hop between two private host contexts. */
static Relay open_relay(const char *path) {
  Relay relay = {.input = open_input(path), .window = MAX_WINDOW};
  relay.output_fd = open_temporary_file();
  size_t devices = 0;
  check(ferry_device_count(&devices));
  relay.count = devices + 3;
  relay.stops = calloc(relay.count, sizeof(Stop));
  if (!relay.stops)
    fail("%s", strerror(errno));
  for (size_t i = 0; i < relay.count; ++i) {
    ferry_device_info *device = &relay.stops[i].device;
    device->struct_size = sizeof *device;
    check(ferry_device_get_info(i == 1 || is_file(&relay, i) ? devices - 1 : i - 2, device));
    relay.window = at_most(at_most(relay.window, device->max_alloc_bytes), device->memory_bytes / 4);
  }
  for (size_t i = 0; i < relay.count; ++i) {
    Stop *stop = &relay.stops[i];
    check(ferry_ctx_make(stop->device.name, FERRY_CTX_PRIVATE, &stop->ctx));
    if (!is_file(&relay, i))
      check(ferry_buffer_alloc(stop->ctx, relay.window, 0, &stop->buffer));
    for (size_t stream = 0; stream < STREAMS; ++stream)
      check(ferry_stream_make(stop->ctx, 0, &stop->streams[stream]));
  }
  return relay;
}

static void close_relay(Relay *relay) {
  for (Stop *stop = relay->stops; stop < relay->stops + relay->count; ++stop) {
    for (size_t i = 0; i < STREAMS; ++i)
      ferry_stream_release(stop->streams[i]);
    ferry_buffer_release(stop->buffer);
    ferry_ctx_release(stop->ctx);
  }
  free(relay->stops);
  if (relay->input.spooled)
    close(relay->input.window_fd);
  close(relay->input.fd);
  close(relay->output_fd);
}

/* Makes a stop's buffer that range of a file. */
static void wrap_window(Stop *stop, int fd, uint64_t offset, size_t size, uint32_t flags) {
  ferry_buffer_release(stop->buffer);
  check(ferry_buffer_wrap_file(stop->ctx, fd, offset, size, flags, &stop->buffer));
}

/* Queues the hops that end at stops `first` to `last`, waits for the last one, and returns the seconds. */
static double send_chunks(const Relay *relay, size_t first, size_t last, size_t size) {
  const size_t chunk = size / CHUNKS_PER_WINDOW > MIN_CHUNK ? size / CHUNKS_PER_WINDOW : MIN_CHUNK;
  const double start = now();
  for (size_t offset = 0; offset < size; offset += chunk) {
    for (size_t hop = first; hop <= last; ++hop) {
      const Stop *from = &relay->stops[hop - 1], *to = &relay->stops[hop];
      ferry_stream *stream = to->streams[(offset / chunk + hop) % STREAMS];
      const size_t length = at_most(chunk, size - offset);
      check(ferry_buffer_copy_async(to->buffer, offset, from->buffer, offset, length, stream));
    }
  }
  check(ferry_buffer_sync(relay->stops[last].buffer, 0, size, FERRY_IN));
  return now() - start;
}

/* Overwrites what earlier trips left at the stops, which could hide a lost copy. It also keeps page
 * faults out of the timings. */
static void wipe(const Relay *relay, size_t size, unsigned char filler) {
  for (size_t i = 1; i < relay->count; ++i) {
    check(ferry_buffer_fill_async(relay->stops[i].buffer, 0, size, &filler, 1, NULL));
    check(ferry_ctx_sync(relay->stops[i].ctx));
  }
}

static bool has_changed(const Input *input) {
  struct stat status;
  return !input->spooled && fstat(input->fd, &status) == 0 &&
         (status.st_size != input->status.st_size || status.st_mtim.tv_sec != input->status.st_mtim.tv_sec ||
          status.st_mtim.tv_nsec != input->status.st_mtim.tv_nsec);
}

/* It reads both files without the library, which could otherwise make the same mistake twice. */
static void compare(const Relay *relay, size_t size) {
  static unsigned char sent[PIECE], got[PIECE];
  const Input *input = &relay->input;
  for (size_t offset = 0; offset < size; offset += PIECE) {
    const size_t length = at_most(PIECE, size - offset);
    const ssize_t sent_length = pread(input->window_fd, sent, length, (off_t)(input->window_offset + offset));
    if (sent_length < 0)
      fail_to_read(input->path);
    if (pread(relay->output_fd, got, length, (off_t)offset) != (ssize_t)length)
      fail_in_temporary_file();
    if ((size_t)sent_length == length && memcmp(sent, got, length) == 0)
      continue;
    if ((size_t)sent_length != length || has_changed(input))
      fail("'%s' has changed while it was being sent", input->path);
    size_t at = 0;
    while (sent[at] == got[at])
      ++at;
    fail("byte %" PRIu64 " came back as 0x%02x, not 0x%02x", relay->bytes + offset + at, got[at], sent[at]);
  }
}

/* A window makes the trip twice. First every hop is queued at once, as a real program would do it. Hops
 * that overlap have no speed of their own, so the second trip runs and times one hop after another. */
static void relay_window(Relay *relay, size_t size) {
  wrap_window(&relay->stops[0], relay->input.window_fd, relay->input.window_offset, size,
              FERRY_BUFFER_READ_ONLY);
  wrap_window(&relay->stops[relay->count - 1], relay->output_fd, 0, size, 0);

  wipe(relay, size, 0xA5);
  relay->seconds += send_chunks(relay, 1, relay->count - 1, size);
  compare(relay, size);

  wipe(relay, size, 0x5A);
  for (size_t hop = 1; hop < relay->count; ++hop)
    relay->stops[hop].seconds += send_chunks(relay, hop, hop, size);
  compare(relay, size);
  relay->bytes += size;
}

static void print_devices(const Relay *relay) {
  for (size_t i = 2; i < relay->count - 1; ++i) {
    const ferry_device_info *device = &relay->stops[i].device;
    printf("%-10s %s%s\n", device->name, device->model,
           strstr(device->model, "Simulated") ? " (its timings are not a GPU's)" : "");
  }
  size_t drivers = 0;
  check(ferry_driver_count(&drivers));
  for (size_t i = 0; i < drivers; ++i) {
    ferry_driver_info driver = {.struct_size = sizeof driver};
    check(ferry_driver_get_info(i, &driver));
    if (driver.device_count == 0)
      printf("%-10s no device: %s\n", driver.name, driver.problem);
  }
}

static void print_speed(uint64_t bytes, double seconds) {
  if (bytes == 0)
    printf("%8s\n", "-");
  else
    printf("%8.2f\n", (double)bytes / seconds / 1e9);
}

static void print_hops(const Relay *relay) {
  printf("\n%-24s %-8s %8s\n", "hop", "route", "GB/s");
  for (size_t hop = 1; hop < relay->count; ++hop) {
    const Stop *from = &relay->stops[hop - 1], *to = &relay->stops[hop];
    const char *route = NULL;
    check(ferry_buffer_route(to->buffer, from->buffer, &route));
    printf("%-10s -> %-10s %-8s ", is_file(relay, hop - 1) ? "file" : from->device.name,
           is_file(relay, hop) ? "file" : to->device.name, route);
    print_speed(relay->bytes, to->seconds);
  }
  printf("%-33s ", "the whole way, hops overlapping");
  print_speed(relay->bytes, relay->seconds);
  if (relay->bytes > 0)
    puts("Alone, a hop from or to a file shows the speed of the page cache, not of the disk.");
  if (relay->bytes > 0 && relay->bytes < MAX_WINDOW)
    puts("With a file this small, the figures show latency and caches more than bandwidth.");
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs(usage, stderr);
    return 2;
  }
  if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
    fputs(usage, stdout);
    return EXIT_SUCCESS;
  }
  signal(SIGXFSZ, SIG_IGN); /* So that `ulimit -f` gives an error with a message. */
  Relay relay = open_relay(argv[1]);
  size_t size = 0;
  do {
    show_progress(&relay);
    size = next_window(&relay.input, relay.bytes, relay.window);
    relay_window(&relay, size);
  } while (size == relay.window);
  erase_progress();

  print_devices(&relay);
  print_hops(&relay);
  printf("\n%s: all %" PRIu64 " bytes came back unchanged.\n", argv[1], relay.bytes);
  close_relay(&relay);
  return EXIT_SUCCESS;
}
