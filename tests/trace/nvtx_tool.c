/* A profiler, as NVTX sees one. It prints each range's beginning and end, with its thread. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <stdio.h>
#include <unistd.h>

static nvtxDomainHandle_t create(const char *name) { return (nvtxDomainHandle_t)name; }

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event) {
  return printf("%d push %s/%s\n", (int)gettid(), (const char *)domain, event->message.ascii);
}

static int pop(nvtxDomainHandle_t domain) {
  return printf("%d pop %s\n", (int)gettid(), (const char *)domain);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t tables) {
  const NvtxExportTableCallbacks *callbacks = tables(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table = NULL;
  unsigned size = 0;
  if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size))
    return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
