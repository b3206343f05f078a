/* Chains kernels on the devices of two vendors: each one's result is the other's input, back and forth.
 *
 * There is no event here, and no vendor knows how to wait for another. gpuferry sees that a copy reads
 * what a kernel writes and that the next kernel reads the copy, and starts each when its turn has come.
 * The program waits only in the read at the end.
 */
#include <gpuferry/ferry.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: chain [DEVICE DEVICE]\n"
    "Runs kernels on two devices in turn, each on the other's result, and checks the last.\n"
    "A DEVICE is a name from `gpuferry info` (the first two that have different drivers and a compiler).\n";

/* One text for every vendor. The two steps give another result if they change places. */
static const char steps_text[] = "FERRY_KERNEL void triple(FERRY_GLOBAL uint32_t *x, uint64_t n) {\n"
                                 "  uint64_t i = ferry_global_id(0);\n"
                                 "  if (i < n) x[i] *= 3;\n"
                                 "}\n"
                                 "FERRY_KERNEL void add_index(FERRY_GLOBAL uint32_t *x, uint64_t n) {\n"
                                 "  uint64_t i = ferry_global_id(0);\n"
                                 "  if (i < n) x[i] += (uint32_t)i;\n"
                                 "}\n";

enum { COUNT = 1000000, ROUNDS = 4 };

static uint32_t numbers[COUNT];

/* A device, with its step of the chain and its copy of the numbers. */
typedef struct {
  const char *entry;
  ferry_device_info device;
  ferry_ctx *ctx;
  ferry_kernel *kernel;
  ferry_buffer *buffer;
} Link;

static void check(ferry_status status) {
  if (status == FERRY_OK)
    return;
  fprintf(stderr, "chain: %s\n", ferry_last_error());
  exit(EXIT_FAILURE);
}

/* Returns FERRY_ERR_UNSUPPORTED, with nothing left open, if the device has no compiler. */
static ferry_status open_link(Link *link, const char *device) {
  const ferry_kernel_source source = ferry_source_portable(steps_text, link->entry);
  link->device.struct_size = sizeof link->device;
  check(ferry_ctx_make(device, FERRY_CTX_PRIVATE, &link->ctx));
  check(ferry_ctx_get_device(link->ctx, &link->device));
  const ferry_status status = ferry_kernel_make(link->ctx, &source, &link->kernel);
  if (status == FERRY_ERR_UNSUPPORTED) {
    ferry_ctx_release(link->ctx);
    return status;
  }
  check(status);
  check(ferry_buffer_alloc(link->ctx, sizeof numbers, 0, &link->buffer));
  return FERRY_OK;
}

/* Opens the first device that has a compiler and is not of that driver. Returns 0 if there is none. */
static int open_any_but(Link *link, const char *driver) {
  size_t count = 0;
  check(ferry_device_count(&count));
  for (size_t i = 0; i < count; ++i) {
    ferry_device_info device = {.struct_size = sizeof device};
    check(ferry_device_get_info(i, &device));
    if (strcmp(device.driver, driver) != 0 && open_link(link, device.name) == FERRY_OK)
      return 1;
  }
  return 0;
}

static void close_link(const Link *link) {
  ferry_buffer_release(link->buffer);
  ferry_kernel_release(link->kernel);
  ferry_ctx_release(link->ctx);
}

/* Queues a link's kernel, and the copy of its result to the next link. */
static void queue_step(const Link *link, const Link *next) {
  const uint64_t count = COUNT;
  uint32_t threads = 0;
  check(ferry_kernel_get_max_threads(link->kernel, &threads));
  const ferry_grid grid = ferry_grid_for(count, threads < 256 ? threads : 256);
  const ferry_arg args[] = {ferry_arg_inout(link->buffer), ferry_arg_value(&count, sizeof count)};
  check(ferry_kernel_launch(link->kernel, &grid, args, 2, NULL));
  check(ferry_buffer_copy_async(next->buffer, 0, link->buffer, 0, sizeof numbers, NULL));
}

static void compare(void) {
  for (uint32_t i = 0; i < COUNT; ++i) {
    uint32_t expected = i + 1;
    for (int round = 0; round < ROUNDS; ++round)
      expected = 3 * expected + i;
    if (numbers[i] != expected) {
      fprintf(stderr, "chain: element %" PRIu32 " is %" PRIu32 ", not %" PRIu32 "\n", i, numbers[i],
              expected);
      exit(EXIT_FAILURE);
    }
  }
}

int main(int argc, char **argv) {
  if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)) {
    fputs(usage, stdout);
    return EXIT_SUCCESS;
  }
  if (argc != 1 && argc != 3) {
    fputs(usage, stderr);
    return 2;
  }
  Link first = {.entry = "triple"}, second = {.entry = "add_index"};
  if (argc == 3) {
    check(open_link(&first, argv[1]));
    check(open_link(&second, argv[2]));
  } else if (!open_any_but(&first, "")) {
    check(FERRY_ERR_UNSUPPORTED); /* The last device's message says what to install. */
  } else if (!open_any_but(&second, first.device.driver)) {
    printf("Only one vendor here can run kernels, so the chain uses two contexts on %s.\n",
           first.device.name);
    check(open_link(&second, first.device.name));
  }

  for (uint32_t i = 0; i < COUNT; ++i)
    numbers[i] = i + 1;
  check(ferry_buffer_write_async(first.buffer, 0, numbers, sizeof numbers, NULL));
  for (int round = 0; round < ROUNDS; ++round) {
    queue_step(&first, &second);
    queue_step(&second, &first);
  }
  check(ferry_buffer_read(numbers, first.buffer, 0, sizeof numbers));

  compare();
  printf("%s on %s, then %s on %s, %d times over: all %d elements are right.\n", first.entry,
         first.device.name, second.entry, second.device.name, ROUNDS, COUNT);
  close_link(&first), close_link(&second);
  return EXIT_SUCCESS;
}
