/* The library, except that its array copies report success and move nothing. */
#include <gpuferry/ferry.h>

ferry_status ferry_array_copy_async(const ferry_array *dst, const ferry_array *src, ferry_stream *stream) {
  (void)dst, (void)src, (void)stream;
  return FERRY_OK;
}
