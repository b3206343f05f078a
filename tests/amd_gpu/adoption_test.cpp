// The kinds of memory that HIP hands out, adopted.
#include "application.hpp"
#include "native/shaped_copies.hpp"
#include "support/rig.hpp"

namespace {

/// As from hipMemMap: pieces that are mapped one after another, with room for more. Only its GPU has access.
struct VirtualMemory {
  static constexpr size_t piece = 2 * MiB, size = 2 * piece, reserved = 2 * size;

  explicit VirtualMemory(ferry_ctx *ctx) {
    HSA(amd_vmem_address_reserve_align, reinterpret_cast<void **>(&start), reserved, 0, piece, 0);
    for (size_t at = 0; at < size; at += piece) {
      hsa_amd_vmem_alloc_handle_t handle{};
      HSA(amd_vmem_handle_create, first_pool(agent_of(ctx)), piece, MEMORY_TYPE_PINNED, 0, &handle);
      HSA(amd_vmem_map, start + at, piece, 0, handle, 0);
      HSA(amd_vmem_handle_release, handle);
    }
    const hsa_amd_memory_access_desc_t access{HSA_ACCESS_PERMISSION_RW, agent_of(ctx)};
    HSA(amd_vmem_set_access, start, size, &access, 1);
  }
  VirtualMemory(const VirtualMemory &) = delete;
  ~VirtualMemory() {
    for (size_t at = 0; at < size; at += piece)
      CHECK(ROCR(amd_vmem_unmap)(start + at, piece) == HSA_STATUS_SUCCESS);
    CHECK(ROCR(amd_vmem_address_free)(start, reserved) == HSA_STATUS_SUCCESS);
  }

  uint8_t *start = nullptr;
};

ferry_status try_adopt(ferry_ctx *ctx, void *native, size_t size) {
  return ferry_buffer_adopt(ctx, native, size, 0, nullptr, nullptr, Buffer().out());
}

} // namespace

TEST_CASE("memory that the application has locked is adopted as pinned memory, and stays locked") {
  const Rig rig(GENERATE("hsa:0", "hsa:2"), MiB);
  const Ctx gpu = make_ctx("hsa:0"), cpu = make_ctx("hsa:2");
  Bytes host(rig.size + 100);
  void *for_gpus = nullptr;
  HSA(amd_memory_lock_to_pool, host.data(), host.size(), nullptr, 0, first_pool(agent_of(cpu)), 0, &for_gpus);
  CHECK((for_gpus == host.data()) == topology_has("svm"));
  upload(rig.buffer, pattern(rig.size));
  for (uint8_t *given : {host.data(), static_cast<uint8_t *>(for_gpus)}) {
    Releases releases;
    std::memset(host.data(), 0, host.size());
    const Buffer buffer = adopt(rig.ctx, given + 5, rig.size, 0, &releases);
    CHECK(ferry_buffer_flags(buffer) == FERRY_BUFFER_PINNED);
    CHECK(host_pointer(buffer) == host.data() + 5);
    CHECK_OK(ferry_buffer_copy(buffer, 0, rig.buffer, 0, rig.size));
    CHECK_BYTES(slice(host, 5, rig.size), pattern(rig.size));
  }

  // The application's own copy would fault if the lock were gone.
  const GpuMemory memory(gpu, host.size());
  copy_with_rocr(memory.address, gpu, for_gpus, cpu, host.size());
  CHECK_BYTES(download(adopt(gpu, memory.address, host.size())), host);
  HSA(amd_memory_unlock, host.data());
}

TEST_CASE("host memory that nobody has locked is refused, with the way out") {
  static std::array<uint8_t, 64 * KiB> plain; // Not from the heap, where earlier locks linger with SVM.
  CHECK_STATUS(try_adopt(make_ctx("hsa:0"), plain.data(), plain.size()), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("ferry_buffer_wrap");
}

TEST_CASE("virtual memory is adopted across its pieces, for copies, fills and peers") {
  const Rig rig("hsa:0", VirtualMemory::size - 7), peer("hsa:1", rig.size);
  const VirtualMemory memory(rig.ctx), peers_memory(peer.ctx);
  CHECK_STATUS(try_adopt(peer.ctx, memory.start, 1), FERRY_ERR_INVALID);
  CHECK_STATUS(try_adopt(rig.ctx, memory.start + 7, rig.size + 1), FERRY_ERR_RANGE);
  CHECK_STATUS(try_adopt(rig.ctx, memory.start + VirtualMemory::size, 1), FERRY_ERR_INVALID);

  Releases releases;
  const Buffer buffer = adopt(rig.ctx, memory.start + 7, rig.size, 0, &releases);
  const Buffer far = adopt(peer.ctx, peers_memory.start, rig.size, 0, &releases);
  upload(buffer, pattern(rig.size));
  const Bytes unit = pattern(4, 2);
  constexpr size_t filled = 3 * MiB + 20;
  CHECK_OK(ferry_buffer_fill_async(buffer, 1, filled, unit.data(), unit.size(), rig.stream));
  const Bytes expected = patched(pattern(rig.size), 1, repeated(unit, filled));
  CHECK_BYTES(download(buffer), expected);

  copy_all(far, buffer, peer.stream);
  copy_all(rig.buffer, far, rig.stream);
  CHECK_BYTES(download(rig.buffer), expected);
  check_shaped_copies(view(buffer, VirtualMemory::piece - 1000, 40 * KiB), nullptr);
}
