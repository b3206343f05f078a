// Shows that the layer's checks of packets bite. It is here since it needs a kernel to be compiled.
#include "kernel_fixture.hpp"

namespace {

/// An application's own queue, and a packet that is in order: the library's, with another signal.
struct Forger : Leakless {
  Forger() {
    REQUIRE_OK(rig.add());
    REQUIRE_OK(ferry_stream_sync(rig.stream));
    const Launch launch = only_launch();
    packet = launch.packet;
    block = static_cast<uint8_t *>(packet.kernarg_address);
    std::memcpy(static_cast<void *>(&output), block, sizeof output);
    gpu = pointer_info(output).agentOwner;
    REQUIRE_HSA(hsa_signal_create(1, 0, nullptr, &packet.completion_signal));
    REQUIRE_HSA(hsa_signal_create(1, 0, nullptr, &spare));
    const auto ignore = [](hsa_status_t, hsa_queue_t *, void *) {};
    REQUIRE_HSA(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, ignore, nullptr, 0, 0, &queue));
  }
  ~Forger() {
    hsa_queue_destroy(queue);
    hsa_signal_destroy(packet.completion_signal);
    hsa_signal_destroy(spare);
  }

  /// Returns the violations.
  std::string submit(bool header_first = false) const {
    const uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    auto *slot = static_cast<volatile uint32_t *>(queue->base_address) + index * 16;
    std::array<uint32_t, 16> words{};
    std::memcpy(words.data(), &packet, sizeof packet);
    for (size_t step = 0; step < 16; ++step)
      slot[header_first ? step : 15 - step] = words[header_first ? step : 15 - step];
    hsa_signal_store_screlease(queue->doorbell_signal, static_cast<hsa_signal_value_t>(index));
    return take_violations();
  }
  [[nodiscard]] hsa_status_t copy_to_output() const {
    return hsa_amd_memory_async_copy(output, gpu, output + 8, gpu, 1, 0, nullptr, spare);
  }

  Adder rig;
  hsa_kernel_dispatch_packet_t packet{};
  uint8_t *block = nullptr, *output = nullptr;
  hsa_agent_t gpu{};
  hsa_signal_t spare{};
  hsa_queue_t *queue = nullptr;
};

struct Mistake {
  const char *complaint;
  void (*make)(Forger &);
};
const Mistake mistakes[] = {
    {"not written yet", [](Forger &f) { f.packet.header = HSA_PACKET_TYPE_INVALID; }},
    {"barrier bit", [](Forger &f) { f.packet.header ^= 1 << HSA_PACKET_HEADER_BARRIER; }},
    {"system scope", [](Forger &f) { f.packet.header ^= 3 << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE; }},
    {"system scope", [](Forger &f) { f.packet.header ^= 3 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE; }},
    {"reserved field", [](Forger &f) { f.packet.reserved2 = 1; }},
    {"dimensions", [](Forger &f) { f.packet.setup = 0; }},
    {"whole blocks", [](Forger &f) { ++f.packet.grid_size_x; }},
    {"larger than the kernel allows",
     [](Forger &f) { f.packet.grid_size_y = f.packet.workgroup_size_y = 17; }},
    {"group segment", [](Forger &f) { f.packet.group_segment_size = 65537; }},
    {"live, frozen executable", [](Forger &f) { ++f.packet.kernel_object; }},
    {"signal is not 1", [](Forger &f) { hsa_signal_store_screlease(f.packet.completion_signal, 0); }},
    {"misaligned", [](Forger &f) { f.packet.kernarg_address = f.block + 8; }},
    {"runs past the end", [](Forger &f) { f.packet.kernarg_address = f.block + 4096 - 16; }},
    {"pool for kernel arguments", [](Forger &f) { f.packet.kernarg_address = f.output; }},
    {"neither from a pool nor locked", [](Forger &f) { std::memset(f.block, 1, 8); }}};

} // namespace

TEST_CASE_METHOD(Forger, "a packet that a GPU would get wrong is a violation") {
  const Mistake &mistake = mistakes[GENERATE(range(size_t{0}, std::size(mistakes)))];
  mistake.make(*this);
  CHECK_CONTAINS(submit(), mistake.complaint);
}

TEST_CASE_METHOD(Forger, "a header that is written before its packet is a violation") {
  if (ferry_hsa_watch_headers() != 0)
    CHECK_CONTAINS(submit(true), "changed after its header");
  else
    WARN("skipped: it needs x86-64 and no sanitizer");
}

TEST_CASE_METHOD(Forger, "what a kernel uses is its own until the caller has seen it end") {
  REQUIRE(submit() == no_violation);
  CHECK(copy_to_output() != HSA_STATUS_SUCCESS);
  CHECK_CONTAINS(take_violations(), "races with a running kernel");
  CHECK(hsa_amd_memory_pool_free(block) != HSA_STATUS_SUCCESS);
  CHECK_CONTAINS(take_violations(), "a running kernel uses the memory");
  CHECK(hsa_signal_destroy(packet.completion_signal) != HSA_STATUS_SUCCESS);
  CHECK_CONTAINS(take_violations(), "in use by a running kernel");
  ++block[0];
  CHECK(hsa_signal_load_scacquire(packet.completion_signal) == 0);
  CHECK_CONTAINS(take_violations(), "argument block was changed");
}

TEST_CASE_METHOD(Forger, "a kernel with no barrier races with a running copy") {
  REQUIRE_HSA(copy_to_output());
  CHECK_CONTAINS(submit(), "races with a running copy");
  CHECK(eventually([this] { return hsa_signal_load_scacquire(spare) == 0; }));
}
