/* cuBLAS's GEMM on gpuferry's buffers. gemm.h has the copies and the bracket.
 * It runs on cuda:0, where the CUDA runtime starts: the two share that device's primary context. */
#include "gemm.h"

#include <cublas_v2.h>

static int multiply(void *blas, ferry_buffer *c, ferry_buffer *a, ferry_buffer *b, ferry_stream *stream) {
  const float one = 1, zero = 0;
  void *native, *a_pointer, *b_pointer, *c_pointer;
  size_t offset; /* Always 0 for a pointer. */
  must(ferry_stream_native(stream, &native));
  must(ferry_buffer_native(a, &a_pointer, &offset));
  must(ferry_buffer_native(b, &b_pointer, &offset));
  must(ferry_buffer_native(c, &c_pointer, &offset));
  cublasStatus_t status = cublasSetStream(blas, native);
  if (status == CUBLAS_STATUS_SUCCESS) /* cuBLAS takes columns, so this is the transpose: B' * A'. */
    status = cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, N, M, K, &one, b_pointer, N, a_pointer, K, &zero,
                         c_pointer, N);
  return (int)status;
}

int main(void) {
  ferry_ctx *ctx;
  cublasHandle_t blas;
  must(ferry_ctx_make("cuda:0", 0, &ctx));
  const cublasStatus_t created = cublasCreate(&blas);
  if (created != CUBLAS_STATUS_SUCCESS) {
    fprintf(stderr, "cublasCreate failed with status %d\n", (int)created);
    return 1;
  }
  const int status = run_gemm(ctx, "cuBLAS", multiply, blas);
  cublasSetStream(blas, NULL); /* The stream that it had has been released. */
  cublasDestroy(blas);
  ferry_ctx_release(ctx);
  return status;
}
