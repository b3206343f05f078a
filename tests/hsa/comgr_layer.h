/** @file
 * Observes and steers a libamd_comgr that stands in front of the real one. The library opens it in another
 * link namespace, so a test gives it the address of one of these in FERRY_COMGR_CONTROL, as "%p" prints it.
 */
#ifndef FERRY_HSA_COMGR_LAYER_H
#define FERRY_HSA_COMGR_LAYER_H

typedef struct ferry_comgr_control {
  long actions;
  long objects; /**< Data, sets and action infos that are live. */
  /** The call that counts this down to 0 does nothing and returns `code`. Releases are not counted. */
  long calls_left;
  int code;
} ferry_comgr_control;

#endif
