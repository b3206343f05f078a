/* Sends numbers to a device, adds 1 to each of them many times over, and fetches the result.
 *
 * Each round is a kernel and then a copy of its output back into its input. Everything is queued without
 * waiting, and the program syncs once, at the very end.
 */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): for clock_gettime. */

#include <gpuferry/ferry.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char usage[] = "usage: pipeline [DEVICE [COUNT [ROUNDS]]]\n"
                            "Adds 1 to COUNT numbers (25600000), ROUNDS times (500), and checks them.\n"
                            "DEVICE is a name from `gpuferry info` (the first GPU, else host).\n";

static const char add1_text[] =
    "FERRY_KERNEL void add1(FERRY_GLOBAL int32_t *dst, FERRY_GLOBAL const int32_t *src, uint64_t n) {\n"
    "  uint64_t i = ferry_global_id(0);\n"
    "  if (i < n) dst[i] = src[i] + 1;\n"
    "}\n";

/* Of the count and of the rounds, so that their sum fits an int32_t. */
enum { MAX_NUMBER = 1000000000 };

static void check(ferry_status status) {
  if (status == FERRY_OK)
    return;
  fprintf(stderr, "pipeline: %s\n", ferry_last_error());
  exit(EXIT_FAILURE);
}

static uint64_t parse_number(const char *name, const char *text) {
  char *end = NULL;
  const long long number = strtoll(text, &end, 10);
  if (*end == '\0' && number >= 1 && number <= MAX_NUMBER)
    return (uint64_t)number;
  fprintf(stderr, "pipeline: %s is a number from 1 to %d, not '%s'\n", name, MAX_NUMBER, text);
  exit(2);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)) {
    fputs(usage, stdout);
    return EXIT_SUCCESS;
  }
  if (argc > 4 || (argc > 1 && argv[1][0] == '-')) {
    fputs(usage, stderr);
    return 2;
  }
  const uint64_t count = argc > 2 ? parse_number("COUNT", argv[2]) : 25600000;
  const uint64_t rounds = argc > 3 ? parse_number("ROUNDS", argv[3]) : 500;
  const size_t size = count * sizeof(int32_t);

  ferry_ctx *ctx = NULL;
  ferry_device_info device = {.struct_size = sizeof device};
  check(ferry_ctx_make(argc > 1 ? argv[1] : NULL, 0, &ctx));
  check(ferry_ctx_get_device(ctx, &device));

  ferry_kernel *add1 = NULL;
  uint32_t threads = 0;
  const ferry_kernel_source source = ferry_source_portable(add1_text, "add1");
  check(ferry_kernel_make(ctx, &source, &add1));
  check(ferry_kernel_get_max_threads(add1, &threads));
  const ferry_grid grid = ferry_grid_for(count, threads < 256 ? threads : 256);

  ferry_buffer *pinned = NULL, *input = NULL, *output = NULL;
  void *address = NULL;
  check(ferry_buffer_alloc(ctx, size, FERRY_BUFFER_PINNED, &pinned));
  check(ferry_buffer_alloc(ctx, size, 0, &input));
  check(ferry_buffer_alloc(ctx, size, 0, &output));
  check(ferry_buffer_host_pointer(pinned, &address));
  int32_t *numbers = address;
  for (uint64_t i = 0; i < count; ++i)
    numbers[i] = (int32_t)i;

  const ferry_arg args[] = {ferry_arg_out(output), ferry_arg_in(input),
                            ferry_arg_value(&count, sizeof count)};
  const double start = now();
  check(ferry_buffer_copy_async(input, 0, pinned, 0, size, NULL));
  for (uint64_t round = 0; round < rounds; ++round) {
    check(ferry_kernel_launch(add1, &grid, args, 3, NULL));
    check(ferry_buffer_copy_async(input, 0, output, 0, size, NULL));
  }
  check(ferry_buffer_copy_async(pinned, 0, input, 0, size, NULL));
  check(ferry_ctx_sync(ctx));
  const double seconds = now() - start;

  for (uint64_t i = 0; i < count; ++i) {
    if (numbers[i] != (int32_t)(i + rounds)) {
      fprintf(stderr, "pipeline: element %" PRIu64 " is %" PRId32 ", not %" PRIu64 "\n", i, numbers[i],
              i + rounds);
      exit(EXIT_FAILURE);
    }
  }
  printf("%s: all %" PRIu64 " elements are %" PRIu64 " greater, after %.3f s%s.\n", device.name, count,
         rounds, seconds,
         strstr(device.model, "Simulated") ? " (a simulator's timings are not a GPU's)" : "");

  ferry_buffer_release(pinned), ferry_buffer_release(input), ferry_buffer_release(output);
  ferry_kernel_release(add1);
  ferry_ctx_release(ctx);
  return EXIT_SUCCESS;
}
