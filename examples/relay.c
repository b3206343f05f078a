/* Sends a file from the host through every device in turn and back, and compares the bytes.
 *
 * The file travels as asynchronous chunks on several streams, and each chunk changes stream at every
 * hop. There is no event here: gpuferry sees which bytes a copy reads, and orders it after the copy that
 * wrote them. A large file goes one window at a time, so memory stays bounded.
 */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): for clock_gettime. */
#define _FILE_OFFSET_BITS 64    /* NOLINT(bugprone-reserved-identifier): for files over 2 GiB. */

#include <gpuferry/ferry.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char usage[] = "usage: relay FILE\n"
                            "Sends FILE through every device in turn and back, and compares the bytes.\n";

enum {
  STREAMS = 4,
  MIN_CHUNK = 64 << 10,
  CHUNKS_PER_WINDOW = 16,
  MAX_WINDOW = 64 << 20,
};

/* A place that the bytes pass through. */
typedef struct {
  ferry_device_info device;
  ferry_ctx *ctx;
  ferry_stream *streams[STREAMS];
  ferry_buffer *buffer;
  double seconds; /* Spent on the hop that ends here, when it ran alone. */
} Stop;

typedef struct {
  Stop *stops; /* The first and the last are on the host. */
  size_t count;
  size_t window;
  uint64_t bytes; /* Relayed so far. */
  double seconds; /* Spent on the whole way, with the hops overlapping. */
} Relay;

static void check(ferry_status status) {
  if (status == FERRY_OK)
    return;
  fprintf(stderr, "relay: %s\n", ferry_last_error());
  exit(EXIT_FAILURE);
}

static void fail_to_read(const char *path) {
  fprintf(stderr, "relay: cannot read '%s': %s\n", path, strerror(errno));
  exit(EXIT_FAILURE);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static size_t at_most(size_t size, uint64_t limit) { return size < limit ? size : (size_t)limit; }

/* "host" is always the last device, so the way is the host and then every device. With no other device,
 * that is one hop between two private host contexts. */
static Relay open_relay(void) {
  size_t devices = 0;
  check(ferry_device_count(&devices));
  Relay relay = {.stops = calloc(devices + 1, sizeof(Stop)), .count = devices + 1, .window = MAX_WINDOW};
  if (!relay.stops) {
    perror("relay");
    exit(EXIT_FAILURE);
  }
  for (size_t i = 0; i < relay.count; ++i) {
    ferry_device_info *device = &relay.stops[i].device;
    device->struct_size = sizeof *device;
    check(ferry_device_get_info(i == 0 ? devices - 1 : i - 1, device));
    relay.window = at_most(at_most(relay.window, device->max_alloc_bytes), device->memory_bytes / 4);
  }
  for (Stop *stop = relay.stops; stop < relay.stops + relay.count; ++stop) {
    check(ferry_ctx_make(stop->device.name, FERRY_CTX_PRIVATE, &stop->ctx));
    check(ferry_buffer_alloc(stop->ctx, relay.window, 0, &stop->buffer));
    for (size_t i = 0; i < STREAMS; ++i)
      check(ferry_stream_make(stop->ctx, 0, &stop->streams[i]));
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
}

/* Waits until the program itself may use the first `size` bytes of a stop on the host. */
static unsigned char *host_bytes(const Stop *stop, size_t size, ferry_access access) {
  void *bytes = NULL;
  check(ferry_buffer_sync(stop->buffer, 0, size, access));
  check(ferry_buffer_host_pointer(stop->buffer, &bytes));
  return bytes;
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

static void compare(const Relay *relay, size_t size) {
  const unsigned char *sent = host_bytes(&relay->stops[0], size, FERRY_IN);
  const unsigned char *got = host_bytes(&relay->stops[relay->count - 1], size, FERRY_IN);
  if (memcmp(sent, got, size) == 0)
    return;
  size_t at = 0;
  while (sent[at] == got[at])
    ++at;
  fprintf(stderr, "relay: byte %" PRIu64 " came back as 0x%02x, not 0x%02x\n", relay->bytes + at, got[at],
          sent[at]);
  exit(EXIT_FAILURE);
}

/* A window makes the trip twice. First every hop is queued at once, as a real program would do it. Hops
 * that overlap have no speed of their own, so the second trip runs and times one hop after another. */
static void relay_window(Relay *relay, size_t size) {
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
  for (size_t i = 1; i < relay->count; ++i) {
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
    printf("%-10s -> %-10s %-8s ", from->device.name, to->device.name, route);
    print_speed(relay->bytes, to->seconds);
  }
  printf("%-33s ", "the whole way, hops overlapping");
  print_speed(relay->bytes, relay->seconds);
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
  const char *path = argv[1];
  FILE *file = fopen(path, "rb");
  if (!file)
    fail_to_read(path);

  Relay relay = open_relay();
  while (!feof(file)) {
    const size_t size = fread(host_bytes(&relay.stops[0], relay.window, FERRY_OUT), 1, relay.window, file);
    if (ferror(file))
      fail_to_read(path);
    relay_window(&relay, size);
  }
  fclose(file);

  print_devices(&relay);
  print_hops(&relay);
  printf("\n%s: all %" PRIu64 " bytes came back unchanged.\n", path, relay.bytes);
  close_relay(&relay);
  return EXIT_SUCCESS;
}
