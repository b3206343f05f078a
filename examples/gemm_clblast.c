/* CLBlast's GEMM on gpuferry's buffers. gemm.h has the copies and the bracket.
 * usage: gemm_clblast [opencl:N] */
#define CL_TARGET_OPENCL_VERSION 120
#include "gemm.h"

#include <clblast_c.h>
#include <string.h>

static int multiply(void *user, ferry_buffer *c, ferry_buffer *a, ferry_buffer *b, ferry_stream *stream) {
  (void)user;
  void *native, *a_object, *b_object, *c_object;
  size_t a_offset, b_offset, c_offset; /* A view starts inside its cl_mem. */
  must(ferry_stream_native(stream, &native));
  must(ferry_buffer_native(a, &a_object, &a_offset));
  must(ferry_buffer_native(b, &b_object, &b_offset));
  must(ferry_buffer_native(c, &c_object, &c_offset));
  cl_command_queue queue = native;
  return CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, M, N, K, 1, a_object,
                      a_offset / sizeof(float), K, b_object, b_offset / sizeof(float), N, 0, c_object,
                      c_offset / sizeof(float), N, &queue, NULL);
}

int main(int argc, char **argv) {
  ferry_ctx *ctx;
  ferry_device_info device = {.struct_size = sizeof device};
  must(ferry_ctx_make(argc > 1 ? argv[1] : "opencl", 0, &ctx));
  must(ferry_ctx_get_device(ctx, &device));
  if (argc > 2 || strcmp(device.driver, "opencl") != 0) {
    fputs("usage: gemm_clblast [opencl:N]\n", stderr);
    return 2;
  }
  const int status = run_gemm(ctx, "CLBlast", multiply, NULL);
  CLBlastClearCache(); /* It keeps programs of the context. */
  ferry_ctx_release(ctx);
  return status;
}
