/* Uses gpuferry as a language binding does: from dlopen and dlsym, with no linking. */
#include <gpuferry/ferry.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect(int truth, const char *what) {
  if (truth)
    return;
  fprintf(stderr, "by_dlopen: %s failed\n", what);
  exit(EXIT_FAILURE);
}

/* ISO C has no cast from an object pointer to a function pointer, so the bytes are copied. */
static void load(void *function, void *library, const char *name) {
  void *symbol = dlsym(library, name);
  expect(symbol != NULL, name);
  memcpy(function, &symbol, sizeof symbol);
}

/* The header gives the type, and __typeof__ leaves no reference for the linker. */
#define LOAD(name)                                                                                           \
  __typeof__(name) *loaded_##name;                                                                           \
  load(&loaded_##name, library, #name)

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: by_dlopen LIBRARY\n", stderr);
    return 2;
  }
  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    fprintf(stderr, "by_dlopen: %s\n", dlerror());
    return EXIT_FAILURE;
  }
  LOAD(ferry_ctx_make);
  LOAD(ferry_ctx_release);
  LOAD(ferry_buffer_alloc);
  LOAD(ferry_buffer_release);
  LOAD(ferry_buffer_write_async);
  LOAD(ferry_buffer_read);

  static char sent[] = "by dlopen", got[sizeof sent];
  ferry_ctx *ctx = NULL;
  ferry_buffer *buffer = NULL;
  expect(loaded_ferry_ctx_make(NULL, 0, &ctx) == FERRY_OK, "making a context");
  expect(loaded_ferry_buffer_alloc(ctx, sizeof sent, 0, &buffer) == FERRY_OK, "allocating");
  expect(loaded_ferry_buffer_write_async(buffer, 0, sent, sizeof sent, NULL) == FERRY_OK, "writing");
  expect(loaded_ferry_buffer_read(got, buffer, 0, sizeof got) == FERRY_OK, "reading");
  expect(memcmp(got, sent, sizeof sent) == 0, "comparing the bytes");
  loaded_ferry_buffer_release(buffer);
  loaded_ferry_ctx_release(ctx);
  expect(dlclose(library) == 0, "dlclose");
  return EXIT_SUCCESS;
}
