/** @file
 * Strided, broadcasting and converting copies.
 */
#ifndef GPUFERRY_ARRAY_H
#define GPUFERRY_ARRAY_H

#include <gpuferry/handles.h>
#include <gpuferry/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The type of an element, in the host's byte order. */
typedef uint32_t ferry_dtype;
enum {
  FERRY_BOOL = 1, /**< One byte. Any but 0 is true. */
  FERRY_I8,
  FERRY_I16,
  FERRY_I32,
  FERRY_I64,
  FERRY_U8,
  FERRY_U16,
  FERRY_U32,
  FERRY_U64,
  FERRY_F16,  /**< IEEE 754 binary16. */
  FERRY_BF16, /**< bfloat16: the upper half of a float. */
  FERRY_F32,
  FERRY_F64,
  FERRY_C64, /**< Two floats, the real part first. */
  FERRY_C128 /**< Two doubles, the real part first. */
};

#define FERRY_MAX_DIMS 64

/** Elements within a buffer. Neither `offset` nor a stride need be a multiple of the element's size. */
typedef struct ferry_array {
  ferry_buffer *buffer;
  size_t offset; /**< Of element [0, ..., 0], which need not be the lowest. */
  ferry_dtype dtype;
  uint32_t ndim;          /**< Up to FERRY_MAX_DIMS. With 0, there is one element. */
  const int64_t *shape;   /**< `ndim` counts, none negative. May be NULL if `ndim` is 0. */
  const int64_t *strides; /**< `ndim` steps in bytes, of any sign, or NULL for C order. */
  uint64_t reserved;      /**< 0. */
} ferry_array;

/** Queues `dst[...] = src`, between any two contexts, as NumPy's `copyto(dst, src, casting="unsafe")`.
 *
 * `src` is broadcast to the shape of `dst`. If the two overlap, all of `src` is read first. Bytes between
 * the elements of `dst` are never written, and an empty `dst` queues nothing. Where elements of `dst` overlap
 * each other, which of their values those bytes get is unspecified.
 *
 * Values convert alike on every device:
 * - To the same type, bits are copied unchanged.
 * - To a float, they round once, to the nearest, and on a tie to even. Subnormals and infinities are kept.
 *   A NaN stays a NaN, with an unspecified sign and payload.
 * - An integer wraps around into a narrower integer. A float rounds towards zero and saturates; NaN is 0.
 * - To FERRY_BOOL, all but zero is 1. Otherwise a complex number loses its imaginary part to a real type.
 *
 * It is ordered like a copy of each array's span, from its lowest byte to its highest, and like
 * ferry_buffer_copy_async() it is only queued. The descriptors are copied before it returns,
 * and either buffer may be released then.
 * @param stream A stream of either buffer's context, or NULL for the default stream of `dst`'s.
 * @return FERRY_OK once queued; a later failure poisons the span of `dst`. Any other status queued nothing:
 *   FERRY_ERR_INVALID if the shapes do not broadcast or `dst` repeats an element through a zero stride,
 *   FERRY_ERR_RANGE if an element is outside its buffer, FERRY_ERR_READ_ONLY for such a `dst`, and
 *   FERRY_ERR_CONTEXT_MISMATCH for a third context's stream. */
ferry_status ferry_array_copy_async(const ferry_array *dst, const ferry_array *src, ferry_stream *stream);

#ifdef __cplusplus
}
#endif
#endif
