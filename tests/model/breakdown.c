/* Preloaded, it makes every program crash, or hang if BREAKDOWN_HANGS is set: a test of the watchdog. */

#include <gpuferry/ferry.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* No driver is loaded, so that a slow start cannot be taken for the hang. */
ferry_status ferry_device_count(size_t *count) {
  *count = 1;
  return FERRY_OK;
}

ferry_status ferry_device_get_info(size_t index, ferry_device_info *info) {
  (void)index;
  memcpy(info->name, "host", sizeof "host");
  return FERRY_OK;
}

ferry_status ferry_ctx_make(const char *device, uint32_t flags, ferry_ctx **out) {
  (void)device, (void)flags, (void)out;
  if (!getenv("BREAKDOWN_HANGS"))
    raise(SIGKILL); /* It leaves no core file. */
  for (;;)
    pause();
}
