/* What gemm_clblast.c and gemm_cublas.c share: C = A * B by another library, between two asynchronous copies.
 * The three steps are on three streams, with no event and no sync between them. */
#include <gpuferry/ferry.h>
#include <stdio.h>
#include <stdlib.h>

/* A is M by K, B is K by N, and C is M by N, all in rows. */
enum { M = 192, N = 160, K = 224, ROUNDS = 3 };

/* The other library's part. It queues the product on the stream's native handle, and returns 0 if it could.
 */
typedef int (*multiply_fn)(void *user, ferry_buffer *c, ferry_buffer *a, ferry_buffer *b,
                           ferry_stream *stream);

static void must(ferry_status status) {
  if (status != FERRY_OK) {
    fprintf(stderr, "%s\n", ferry_last_error());
    exit(1);
  }
}

/* The elements are small integers, so every sum is exact, in any order. */
static size_t count_wrong(const float *c, const float *a, const float *b) {
  size_t wrong = 0;
  for (int row = 0; row < M; ++row)
    for (int column = 0; column < N; ++column) {
      float sum = 0;
      for (int k = 0; k < K; ++k)
        sum += a[row * K + k] * b[k * N + column];
      wrong += c[row * N + column] != sum;
    }
  return wrong;
}

/* Returns the exit status. */
static int run_gemm(ferry_ctx *ctx, const char *library, multiply_fn multiply, void *user) {
  static float inputs[ROUNDS][M * K + K * N], results[ROUNDS][M * N];
  const size_t a_bytes = sizeof(float) * M * K, b_bytes = sizeof(float) * K * N;
  ferry_stream *in, *compute, *out;
  ferry_buffer *both, *a, *b, *c;
  must(ferry_stream_make(ctx, 0, &in));
  must(ferry_stream_make(ctx, 0, &compute));
  must(ferry_stream_make(ctx, 0, &out));
  must(ferry_buffer_alloc(ctx, a_bytes + b_bytes, 0, &both));
  must(ferry_buffer_view(both, 0, a_bytes, 0, &a));
  must(ferry_buffer_view(both, a_bytes, b_bytes, 0, &b));
  must(ferry_buffer_alloc(ctx, sizeof results[0], FERRY_BUFFER_ZERO, &c));

  uint32_t random = 1;
  for (int round = 0; round < ROUNDS; ++round) {
    for (int i = 0; i < M * K + K * N; ++i) {
      random = random * 1664525 + 1013904223;
      inputs[round][i] = (float)(random >> 28) - 8;
    }
    must(ferry_buffer_write_async(both, 0, inputs[round], a_bytes + b_bytes, in));

    const ferry_arg args[] = {ferry_arg_out(c), ferry_arg_in(a), ferry_arg_in(b)};
    must(ferry_stream_begin_native(compute, args, 3));
    const int code = multiply(user, c, a, b, compute);
    must(ferry_stream_end_native(compute, code == 0 ? FERRY_OK : FERRY_ERR_DRIVER));
    if (code != 0)
      fprintf(stderr, "%s failed with status %d\n", library, code);

    must(ferry_buffer_read_async(results[round], c, 0, sizeof results[0], out));
  }
  must(ferry_stream_sync(out));

  size_t wrong = 0;
  for (int round = 0; round < ROUNDS; ++round)
    wrong += count_wrong(results[round], inputs[round], &inputs[round][(size_t)M * K]);
  if (wrong == 0)
    printf("%s: all %d elements of %d products are right\n", library, ROUNDS * M * N, ROUNDS);
  else
    fprintf(stderr, "%s: %zu of %d elements are wrong\n", library, wrong, ROUNDS * M * N);

  ferry_buffer_release(both), ferry_buffer_release(a), ferry_buffer_release(b), ferry_buffer_release(c);
  ferry_stream_release(in), ferry_stream_release(compute), ferry_stream_release(out);
  return wrong != 0;
}
