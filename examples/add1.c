#include <gpuferry/ferry.h>
#include <stdio.h>

static const char text[] =
    "FERRY_KERNEL void add1(FERRY_GLOBAL int32_t *dst, FERRY_GLOBAL const int32_t *src, uint64_t n) {\n"
    "  uint64_t i = ferry_global_id(0);\n"
    "  if (i < n) dst[i] = src[i] + 1;\n"
    "}";

int main(void) {
  int32_t sent[] = {1, 2, 3}, got[3] = {0};
  const uint64_t n = 3;
  const ferry_kernel_source source = ferry_source_portable(text, "add1");
  const ferry_grid grid = ferry_grid_for(n, 256);
  ferry_ctx *ctx = NULL;
  ferry_kernel *add1 = NULL;
  ferry_buffer *result = NULL;
  int failed = ferry_ctx_make(NULL, 0, &ctx) || ferry_kernel_make(ctx, &source, &add1) ||
               ferry_buffer_alloc(ctx, sizeof got, 0, &result);
  const ferry_arg args[] = {ferry_arg_out(result), ferry_arg_host(sent, sizeof sent, FERRY_IN),
                            ferry_arg_value(&n, sizeof n)};
  failed = failed || ferry_kernel_launch(add1, &grid, args, 3, NULL) ||
           ferry_buffer_read(got, result, 0, sizeof got); // Waits for the kernel.
  failed ? puts(ferry_last_error()) : printf("%d %d %d\n", got[0], got[1], got[2]);
  ferry_buffer_release(result), ferry_kernel_release(add1), ferry_ctx_release(ctx);
  return failed;
}
