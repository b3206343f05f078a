#include "comgr_layer.h"

#include <amd_comgr.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *real(const char *name) {
  static void *library;
  if (!library) /* Its calls of its own functions are not to come here. */
    library = dlopen(FERRY_REAL_COMGR, RTLD_NOW | RTLD_DEEPBIND);
  void *function = library ? dlsym(library, name) : NULL;
  if (!function)
    abort();
  return function;
}
#define REAL(name) (__extension__(__typeof__(&amd_comgr_##name)) real("amd_comgr_" #name))

static ferry_comgr_control *control(void) {
  static ferry_comgr_control unobserved;
  const char *text = getenv("FERRY_COMGR_CONTROL");
  void *address = NULL;
  return text && sscanf(text, "%p", &address) == 1 ? address : &unobserved;
}

/* `made` is how many objects a success adds. */
#define FORWARD(name, made, parameters, arguments)                                                           \
  amd_comgr_status_t amd_comgr_##name parameters {                                                           \
    if ((made) >= 0 && control()->calls_left > 0 && --control()->calls_left == 0)                            \
      return (amd_comgr_status_t)control()->code;                                                            \
    const amd_comgr_status_t status = REAL(name) arguments; /* NOLINT(bugprone-macro-parentheses) */         \
    control()->objects += status == AMD_COMGR_STATUS_SUCCESS ? (made) : 0;                                   \
    return status;                                                                                           \
  }

#ifdef FERRY_POSE_AS_VERSION_3
void amd_comgr_get_version(size_t *major, size_t *minor) { *major = 3, *minor = 0; }

/* Version 3's numbers, for the actions that make a code object. */
static amd_comgr_action_kind_t real_action(amd_comgr_action_kind_t action) {
  switch ((int)action) {
  case 0x1:
    return (amd_comgr_action_kind_t)0x1; /* ADD_PRECOMPILED_HEADERS, whose name is deprecated. */
  case 0x4:
    return AMD_COMGR_ACTION_CODEGEN_BC_TO_RELOCATABLE;
  case 0x7:
    return AMD_COMGR_ACTION_LINK_RELOCATABLE_TO_EXECUTABLE;
  case 0xC:
    return AMD_COMGR_ACTION_COMPILE_SOURCE_WITH_DEVICE_LIBS_TO_BC;
  default:
    abort();
  }
}
#else
void amd_comgr_get_version(size_t *major, size_t *minor) { REAL(get_version)(major, minor); }

static amd_comgr_action_kind_t real_action(amd_comgr_action_kind_t action) { return action; }
#endif

typedef amd_comgr_data_t Data;
typedef amd_comgr_data_set_t Set;
typedef amd_comgr_action_info_t Info;

// clang-format off
FORWARD(create_data, 1, (amd_comgr_data_kind_t kind, Data *data), (kind, data))
FORWARD(release_data, -1, (Data data), (data))
FORWARD(set_data, 0, (Data data, size_t size, const char *bytes), (data, size, bytes))
FORWARD(set_data_name, 0, (Data data, const char *name), (data, name))
FORWARD(get_data, 0, (Data data, size_t *size, char *bytes), (data, size, bytes))
FORWARD(create_data_set, 1, (Set *set), (set))
FORWARD(destroy_data_set, -1, (Set set), (set))
FORWARD(data_set_add, 0, (Set set, Data data), (set, data))
FORWARD(action_data_get_data, 1, (Set set, amd_comgr_data_kind_t kind, size_t index, Data *data),
        (set, kind, index, data))
FORWARD(create_action_info, 1, (Info *info), (info))
FORWARD(destroy_action_info, -1, (Info info), (info))
FORWARD(action_info_set_isa_name, 0, (Info info, const char *name), (info, name))
FORWARD(action_info_set_language, 0, (Info info, amd_comgr_language_t language), (info, language))
FORWARD(action_info_set_option_list, 0, (Info info, const char *options[], size_t count), (info, options, count))
FORWARD(action_info_set_logging, 0, (Info info, bool logging), (info, logging))
FORWARD(do_action, 0, (amd_comgr_action_kind_t kind, Info info, Set input, Set result),
        ((++control()->actions, real_action(kind)), info, input, result))
// clang-format on
