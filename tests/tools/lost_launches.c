/* Preloaded in place of the library's launch: it reports success and runs nothing. A program that claims
 * to check its kernels' results has to notice. */
#include <gpuferry/ferry.h>

ferry_status ferry_kernel_launch(ferry_kernel *kernel, const ferry_grid *grid, const ferry_arg *args,
                                 size_t count, ferry_stream *stream) {
  (void)kernel, (void)grid, (void)args, (void)count, (void)stream;
  return FERRY_OK;
}
