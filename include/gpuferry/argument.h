/** @file
 * What a kernel or a host function is given, and what it does with it.
 */
#ifndef GPUFERRY_ARGUMENT_H
#define GPUFERRY_ARGUMENT_H

#include <gpuferry/handles.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  /** `data` is `size` bytes, copied before the launch returns. Kernels only. */
  FERRY_ARG_VALUE = 0,
  /** `data` is a ferry_buffer, of which [offset, offset + size) is used. */
  FERRY_ARG_BUFFER = 1,
  /** `data` is `size` bytes of host memory, sent before the kernel (IN, INOUT) and written back after it
   * (OUT, INOUT). It is ordered like a temporary wrap, and must live until the launch has finished.
   * Kernels only. */
  FERRY_ARG_HOST = 2
};

/** As the size of a buffer argument: up to the buffer's end. */
#define FERRY_WHOLE SIZE_MAX

/** One argument. The functions below make each kind. */
typedef struct ferry_arg {
  uint32_t kind;       /**< One of the FERRY_ARG_ values. */
  ferry_access access; /**< A value cannot be FERRY_OUT. */
  const void *data;
  size_t offset; /**< 0 unless it is a buffer. */
  /** For a buffer it may be FERRY_WHOLE, and 0 with bytes left in the buffer is FERRY_ERR_INVALID, so
   * that a forgotten field cannot switch the ordering off. */
  size_t size;
  uint64_t reserved; /**< 0. */
} ferry_arg;

/** `size` bytes at `offset` in a buffer. */
static inline ferry_arg ferry_arg_range(ferry_buffer *buffer, size_t offset, size_t size,
                                        ferry_access access) {
  const ferry_arg arg = {FERRY_ARG_BUFFER, access, buffer, offset, size, 0};
  return arg;
}
/** A whole buffer that is only read. */
static inline ferry_arg ferry_arg_in(ferry_buffer *buffer) {
  return ferry_arg_range(buffer, 0, FERRY_WHOLE, FERRY_IN);
}
/** A whole buffer that is overwritten without being read. */
static inline ferry_arg ferry_arg_out(ferry_buffer *buffer) {
  return ferry_arg_range(buffer, 0, FERRY_WHOLE, FERRY_OUT);
}
/** A whole buffer that is read and written. */
static inline ferry_arg ferry_arg_inout(ferry_buffer *buffer) {
  return ferry_arg_range(buffer, 0, FERRY_WHOLE, FERRY_INOUT);
}
/** `size` bytes of host memory. */
static inline ferry_arg ferry_arg_host(const void *host, size_t size, ferry_access access) {
  const ferry_arg arg = {FERRY_ARG_HOST, access, host, 0, size, 0};
  return arg;
}
/** A value, such as `ferry_arg_value(&count, sizeof count)`. */
static inline ferry_arg ferry_arg_value(const void *value, size_t size) {
  const ferry_arg arg = {FERRY_ARG_VALUE, FERRY_IN, value, 0, size, 0};
  return arg;
}

#ifdef __cplusplus
}
#endif
#endif
