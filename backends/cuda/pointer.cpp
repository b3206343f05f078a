#include "cuda/pointer.hpp"

namespace ferry::cuda {

PointerFacts ask_about(const Api &cu, const void *pointer) {
  PointerFacts facts;
  unsigned type = 0;
  unsigned managed = 0;
  void *host = nullptr;
  CUdeviceptr start = 0;
  size_t size = 0;
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_CONTEXT,
      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_HOST_POINTER,   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
      CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void *values[] = {&type, &facts.context, &facts.ordinal, &managed, &host, &start, &size};
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  cu.check(cu.PointerGetAttributes(std::size(attributes), attributes, values, address),
           "cuPointerGetAttributes");
  if (type == 0)
    fail(FERRY_ERR_INVALID, hexadecimal(address),
         " is not device, managed or pinned memory that CUDA knows; ",
         "for other host memory, use ferry_buffer_wrap");
  facts.managed = managed != 0;
  if (type == CU_MEMORYTYPE_HOST && !facts.managed)
    facts.host = static_cast<std::byte *>(host);
  // Registered memory can have a second address, which is the one that the range is given in.
  if (const Range range{start, start + size}; range.contains({address, address + 1}))
    facts.allocation = range;
  return facts;
}

} // namespace ferry::cuda
