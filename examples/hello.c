#include <gpuferry/ferry.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  static char sent[] = "There and back again", got[sizeof sent];
  ferry_ctx *device = NULL, *host = NULL;
  ferry_buffer *there = NULL, *back = NULL;
  int failed = ferry_ctx_make(NULL, 0, &device) || // The first GPU, or the host if there is none.
               ferry_ctx_make("host", FERRY_CTX_PRIVATE, &host) ||
               ferry_buffer_alloc(device, sizeof sent, 0, &there) ||
               ferry_buffer_write_async(there, 0, sent, sizeof sent, NULL) ||
               ferry_buffer_transfer(host, there, 0, sizeof sent, 0, NULL, &back) || // Follows the write.
               ferry_buffer_read(got, back, 0, sizeof got);                          // Waits for both.
  puts(failed ? ferry_last_error() : got);
  ferry_buffer_release(there), ferry_buffer_release(back);
  ferry_ctx_release(device), ferry_ctx_release(host);
  return failed || strcmp(got, sent) != 0;
}
