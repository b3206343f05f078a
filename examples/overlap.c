/* Squares numbers chunk by chunk, with one stream that uploads, one that computes and one that downloads.
 *
 * There is no event here. Each step names the memory that it reads and writes, so a chunk's kernel follows
 * its upload and its download follows the kernel, while steps of different chunks are free to overlap. The
 * device holds only a few chunks, in slots that are reused: an upload likewise waits until the last
 * kernel that read its slot has finished.
 */
#include <gpuferry/ferry.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage: overlap [DEVICE [COUNT]]\n"
                            "Squares COUNT numbers (25600000) on three streams, and checks them.\n"
                            "DEVICE is a name from `gpuferry info` (the first GPU, else host).\n";

static const char square_text[] =
    "FERRY_KERNEL void square(FERRY_GLOBAL uint32_t *dst, FERRY_GLOBAL const uint32_t *src, uint64_t n) {\n"
    "  uint64_t i = ferry_global_id(0);\n"
    "  if (i < n) dst[i] = src[i] * src[i];\n"
    "}\n";

enum { CHUNKS = 16, SLOTS = 3, MAX_COUNT = 1000000000 };

/* Buffers of its own, since OpenCL does not let two streams work on one buffer while either writes. */
typedef struct {
  ferry_buffer *input, *output;
} Slot;

static void check(ferry_status status) {
  if (status == FERRY_OK)
    return;
  fprintf(stderr, "overlap: %s\n", ferry_last_error());
  exit(EXIT_FAILURE);
}

static size_t parse_count(const char *text) {
  char *end = NULL;
  const long long count = strtoll(text, &end, 10);
  if (*end == '\0' && count >= 1 && count <= MAX_COUNT)
    return (size_t)count;
  fprintf(stderr, "overlap: COUNT is a number from 1 to %d, not '%s'\n", MAX_COUNT, text);
  exit(2);
}

/* Waits until the program itself may use a pinned buffer. */
static uint32_t *host_numbers(ferry_buffer *pinned, ferry_access access) {
  void *address = NULL;
  check(ferry_buffer_sync(pinned, 0, ferry_buffer_size(pinned), access));
  check(ferry_buffer_host_pointer(pinned, &address));
  return address;
}

/* Queues all the work, and waits for none of it. What it releases lives on until that work is done. */
static void queue_squares(ferry_ctx *ctx, ferry_buffer *results, ferry_buffer *numbers, size_t count) {
  ferry_kernel *square = NULL;
  uint32_t threads = 0;
  const ferry_kernel_source source = ferry_source_portable(square_text, "square");
  check(ferry_kernel_make(ctx, &source, &square));
  check(ferry_kernel_get_max_threads(square, &threads));

  ferry_stream *upload = NULL, *compute = NULL, *download = NULL;
  check(ferry_stream_make(ctx, 0, &upload));
  check(ferry_stream_make(ctx, 0, &compute));
  check(ferry_stream_make(ctx, 0, &download));

  const size_t chunk = (count + CHUNKS - 1) / CHUNKS;
  Slot slots[SLOTS];
  for (Slot *slot = slots; slot < slots + SLOTS; ++slot) {
    check(ferry_buffer_alloc(ctx, chunk * sizeof(uint32_t), 0, &slot->input));
    check(ferry_buffer_alloc(ctx, chunk * sizeof(uint32_t), 0, &slot->output));
  }

  for (size_t first = 0; first < count; first += chunk) {
    const Slot *slot = &slots[first / chunk % SLOTS];
    const uint64_t length = count - first < chunk ? count - first : chunk;
    const size_t offset = first * sizeof(uint32_t), size = length * sizeof(uint32_t);
    const ferry_grid grid = ferry_grid_for(length, threads < 256 ? threads : 256);
    const ferry_arg args[] = {ferry_arg_range(slot->output, 0, size, FERRY_OUT),
                              ferry_arg_range(slot->input, 0, size, FERRY_IN),
                              ferry_arg_value(&length, sizeof length)};
    check(ferry_buffer_copy_async(slot->input, 0, numbers, offset, size, upload));
    check(ferry_kernel_launch(square, &grid, args, 3, compute));
    check(ferry_buffer_copy_async(results, offset, slot->output, 0, size, download));
  }

  for (Slot *slot = slots; slot < slots + SLOTS; ++slot)
    ferry_buffer_release(slot->input), ferry_buffer_release(slot->output);
  ferry_stream_release(upload), ferry_stream_release(compute), ferry_stream_release(download);
  ferry_kernel_release(square);
}

int main(int argc, char **argv) {
  if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)) {
    fputs(usage, stdout);
    return EXIT_SUCCESS;
  }
  if (argc > 3 || (argc > 1 && argv[1][0] == '-')) {
    fputs(usage, stderr);
    return 2;
  }
  const size_t count = argc > 2 ? parse_count(argv[2]) : 25600000;

  ferry_ctx *ctx = NULL;
  ferry_device_info device = {.struct_size = sizeof device};
  check(ferry_ctx_make(argc > 1 ? argv[1] : NULL, 0, &ctx));
  check(ferry_ctx_get_device(ctx, &device));

  ferry_buffer *numbers = NULL, *results = NULL;
  check(ferry_buffer_alloc(ctx, count * sizeof(uint32_t), FERRY_BUFFER_PINNED, &numbers));
  check(ferry_buffer_alloc(ctx, count * sizeof(uint32_t), FERRY_BUFFER_PINNED | FERRY_BUFFER_ZERO, &results));
  uint32_t *sent = host_numbers(numbers, FERRY_OUT);
  for (size_t i = 0; i < count; ++i)
    sent[i] = (uint32_t)(2 * i + 3);

  queue_squares(ctx, results, numbers, count);

  const uint32_t *got = host_numbers(results, FERRY_IN);
  for (size_t i = 0; i < count; ++i) {
    if (got[i] != sent[i] * sent[i]) {
      fprintf(stderr, "overlap: element %zu is %" PRIu32 ", not %" PRIu32 "\n", i, got[i], sent[i] * sent[i]);
      exit(EXIT_FAILURE);
    }
  }
  printf("%s: all %zu squares are right, from three streams and no event.\n", device.name, count);

  ferry_buffer_release(numbers), ferry_buffer_release(results);
  ferry_ctx_release(ctx);
  return EXIT_SUCCESS;
}
