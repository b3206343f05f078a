/* Preloaded in place of the library's copies: they report success and move nothing. A program that claims
 * to compare its bytes has to notice. */
#include <gpuferry/ferry.h>

ferry_status ferry_buffer_copy_async(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src,
                                     size_t src_offset, size_t size, ferry_stream *stream) {
  (void)dst, (void)dst_offset, (void)src, (void)src_offset, (void)size, (void)stream;
  return FERRY_OK;
}

ferry_status ferry_buffer_copy(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src, size_t src_offset,
                               size_t size) {
  return ferry_buffer_copy_async(dst, dst_offset, src, src_offset, size, NULL);
}

ferry_status ferry_buffer_read(void *dst, ferry_buffer *src, size_t offset, size_t size) {
  (void)dst, (void)src, (void)offset, (void)size;
  return FERRY_OK;
}
