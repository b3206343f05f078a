// Shows that each of the layer's checks bites, and that each of its controls acts.
#include "hsa_runtime/client.hpp"
#include "support/checks.hpp"
#include "support/gate.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <future>

using namespace ferry::test;
using namespace hsa_client;

#define CHECK_VIOLATION(call, complaint)                                                                     \
  do {                                                                                                       \
    CHECK((call) != HSA_STATUS_SUCCESS);                                                                     \
    CHECK_CONTAINS(take_violations(), complaint);                                                            \
  } while (false)

namespace {

constexpr size_t size = 64;

template <class Item>
hsa_status_t append(Item item, void *list) {
  static_cast<std::vector<Item> *>(list)->push_back(item);
  return HSA_STATUS_SUCCESS;
}

std::vector<hsa_amd_memory_pool_t> pools_of(hsa_agent_t agent) {
  std::vector<hsa_amd_memory_pool_t> pools;
  REQUIRE_HSA(hsa_amd_agent_iterate_memory_pools(agent, append, &pools));
  return pools;
}

uint8_t *allocate_coarse(hsa_agent_t agent) {
  void *address = nullptr;
  for (const hsa_amd_memory_pool_t pool : pools_of(agent)) {
    uint32_t flags = 0;
    REQUIRE_HSA(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
    if (flags == HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)
      REQUIRE_HSA(hsa_amd_memory_pool_allocate(pool, 2 * size, 0, &address));
  }
  return static_cast<uint8_t *>(address);
}

bool readable(const void *address) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const bool read = syscall(SYS_write, ends[1], address, 1) == 1; // Sanitizers would check write().
  close(ends[0]);
  close(ends[1]);
  return read;
}

hsa_signal_value_t wait_for(hsa_signal_t signal) {
  hsa_signal_value_t value = 1;
  while (value > 0)
    value = hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
  return value;
}

/// A block of each agent, locked host memory and two signals.
struct Bench : Checked {
  Bench() {
    REQUIRE_HSA(hsa_init());
    REQUIRE_HSA(hsa_iterate_agents(append, &agents));
    REQUIRE(agents.size() == 2);
    by = agents[0];
    first = allocate_coarse(agents[0]);
    second = allocate_coarse(agents[1]);
    alias = lock(host.data(), size);
    REQUIRE_HSA(hsa_signal_create(1, 0, nullptr, &done));
    REQUIRE_HSA(hsa_signal_create(1, 0, nullptr, &spare));
  }
  ~Bench() {
    hsa_amd_memory_pool_free(first);
    hsa_amd_memory_pool_free(second);
    hsa_amd_memory_unlock(host.data());
    hsa_signal_destroy(done);
    hsa_signal_destroy(spare);
    const ferry_hsa_stats left = ferry_hsa_get_stats();
    CHECK(left.allocations + left.locks + left.signals + left.copies == 0);
  }

  hsa_status_t copy(void *dst, const void *src, size_t bytes = size) const {
    return hsa_amd_memory_async_copy(dst, by, src, by, bytes, 0, nullptr, done);
  }
  hsa_status_t copy_between_agents() const {
    return hsa_amd_memory_async_copy(second, agents[1], first, agents[0], size, 0, nullptr, done);
  }
  /// Waits for the copy, and makes the signal ready for the next.
  hsa_signal_value_t finish() const {
    const hsa_signal_value_t value = wait_for(done);
    hsa_signal_store_screlease(done, 1);
    return value;
  }
  hsa_status_t grant_both(void *block) const {
    return hsa_amd_agents_allow_access(2, agents.data(), nullptr, block);
  }

  std::vector<hsa_agent_t> agents;
  hsa_agent_t by{}; ///< The agent that copy() names for both sides.
  Bytes host = pattern(size);
  uint8_t *first, *second, *alias;
  uint8_t *locked = host.data();
  hsa_signal_t done{}, spare{};
};

} // namespace

TEST_CASE_METHOD(Bench, "locked memory has a second address, which a CPU cannot use") {
  CHECK(readable(host.data()));
  CHECK_FALSE(readable(alias));
  for (const uint8_t *inside : {host.data() + 5, alias + 5}) {
    const hsa_amd_pointer_info_t info = pointer_info(inside);
    CHECK(info.type == HSA_EXT_POINTER_TYPE_LOCKED);
    CHECK(info.hostBaseAddress == host.data());
    CHECK(info.agentBaseAddress == alias);
    CHECK(info.sizeInBytes == size);
  }
  REQUIRE_HSA(copy(first, locked));
  CHECK(finish() == 0);
  CHECK_BYTES(std::span(first, size), host);
}

TEST_CASE_METHOD(Bench, "a copy that an agent would get wrong is a violation") {
  Bytes pageable(size);
  CHECK_VIOLATION(copy(first, pageable.data()), "neither from a pool nor locked");
  CHECK_VIOLATION(copy(alias, first), "only a GPU can use");
  CHECK_VIOLATION(copy(first, alias + 1), "past the end");
  CHECK_VIOLATION(copy(first + size - 1, first), "overlap");
  CHECK_VIOLATION(copy(first, locked, 0), "size is 0");
  CHECK_VIOLATION(hsa_amd_memory_async_copy(first, by, locked, by, size, 1, &spare, done), "dependency");
  hsa_signal_store_screlease(done, 0);
  CHECK_VIOLATION(copy(first, locked), "not positive");
}

TEST_CASE_METHOD(Bench, "both agents need access to both sides, and a grant replaces the last") {
  CHECK_VIOLATION(copy_between_agents(), "no access to the source");
  REQUIRE_HSA(grant_both(first));
  CHECK_VIOLATION(copy_between_agents(), "no access to the destination");
  REQUIRE_HSA(grant_both(second));
  REQUIRE_HSA(copy_between_agents());
  CHECK(finish() == 0);
  REQUIRE_HSA(hsa_amd_agents_allow_access(1, agents.data(), nullptr, first));
  CHECK_VIOLATION(copy_between_agents(), "no access to the source");
  CHECK_VIOLATION(grant_both(first + 1), "not the start of an allocation");
}

TEST_CASE_METHOD(Bench, "what a copy uses is its own until the caller has seen it end") {
  REQUIRE_HSA(copy(first, locked));
  CHECK(ferry_hsa_get_stats().copies == 1);
  CHECK_VIOLATION(copy(first + size, locked), "signal is in use");
  CHECK_VIOLATION(hsa_signal_destroy(done), "signal is in use");
  CHECK_VIOLATION(hsa_amd_memory_pool_free(first), "a running copy uses the memory");
  CHECK_VIOLATION(hsa_amd_memory_unlock(host.data()), "a running copy uses the memory");
  CHECK_VIOLATION(hsa_amd_memory_fill(first, 0, 1), "races");
  CHECK_VIOLATION(hsa_amd_memory_async_copy(first + size, by, first, by, size, 0, nullptr, spare), "races");
  CHECK_VIOLATION(hsa_amd_memory_async_copy(locked, by, first + size, by, size, 0, nullptr, spare), "races");
  hsa_signal_store_screlease(done, 1);
  CHECK_CONTAINS(take_violations(), "signal is in use");
  CHECK(finish() == 0);
}

TEST_CASE_METHOD(Bench, "each unlock needs one lock that it clearly names") {
  CHECK_VIOLATION(hsa_amd_memory_unlock(alias), "no lock starts");
  CHECK_VIOLATION(hsa_amd_memory_unlock(host.data() + 1), "no lock starts");
  CHECK(lock(host.data(), size) == alias);
  CHECK(lock(host.data() + 1, 1) != alias + 1);
  CHECK(ferry_hsa_get_stats().locks == 3);
  REQUIRE_HSA(hsa_amd_memory_unlock(host.data()));
  REQUIRE_HSA(hsa_amd_memory_unlock(host.data() + 1));
}

TEST_CASE_METHOD(Bench, "a fill must be aligned, and on a CPU agent repeats its low byte") {
  CHECK_VIOLATION(hsa_amd_memory_fill(first + 2, 0, 1), "not aligned");
  REQUIRE_HSA(hsa_amd_memory_fill(first, 0x11223344, size / 4));
  CHECK_BYTES(std::span(first, size), repeated({0x44}, size));
}

TEST_CASE_METHOD(Bench, "a held copy does not run, and its signal takes one waiter") {
  ferry_hsa_hold_copies(1);
  REQUIRE_HSA(copy(first, locked));
  auto one = std::async(std::launch::async, wait_for, done);
  auto other = std::async(std::launch::async, wait_for, done);
  CHECK(eventually([] { return take_violations().find("has a waiter already") != std::string::npos; }));
  CHECK(difference(std::span(first, size), host) != no_difference);
  ferry_hsa_hold_copies(0);
  CHECK(one.get() + other.get() == -1); // The refused wait gives -1.
  CHECK_BYTES(std::span(first, size), host);
}

TEST_CASE_METHOD(Bench, "the chosen call fails, once") {
  const char *function = GENERATE(true, false) ? "hsa_amd_memory_fill" : nullptr;
  ferry_hsa_fail_call(function, 2, HSA_STATUS_ERROR);
  REQUIRE_HSA(hsa_amd_memory_fill(first, 1, 1));
  if (function)
    pointer_info(first);
  CHECK(ferry_hsa_failure_pending());
  CHECK(hsa_amd_memory_fill(first, 2, 1) == HSA_STATUS_ERROR);
  CHECK(first[0] == 1);
  REQUIRE_HSA(hsa_amd_memory_fill(first, 3, 1));
  CHECK(ferry_hsa_calls("hsa_amd_memory_fill") == 3);
  ferry_hsa_calls("hsa_misspelt");
  CHECK_CONTAINS(take_violations(), "hsa_misspelt");
}

TEST_CASE_METHOD(Bench, "copies between agents can be lossy or forbidden") {
  REQUIRE_HSA(grant_both(first));
  REQUIRE_HSA(grant_both(second));
  std::memcpy(first, host.data(), size);
  ferry_hsa_set_peer(FERRY_HSA_PEER_LOSSY);
  REQUIRE_HSA(copy_between_agents());
  CHECK(finish() == 0);
  CHECK(difference(std::span(second, size), host) != no_difference);
  ferry_hsa_set_peer(FERRY_HSA_PEER_OFF);
  CHECK_VIOLATION(grant_both(first), "never allowed");
}

TEST_CASE_METHOD(Bench, "a copy can end with a negative signal") {
  ferry_hsa_fail_copy(FERRY_HSA_COPY_NEGATIVE);
  REQUIRE_HSA(copy(first, locked));
  CHECK(finish() < 0);
}

TEST_CASE_METHOD(Bench, "a memory fault needs a handler, and its copy never completes") {
  ferry_hsa_fail_copy(FERRY_HSA_COPY_FAULTS);
  REQUIRE_HSA(copy(first, locked));
  CHECK(eventually([] { return take_violations().find("would abort") != std::string::npos; }));
  ferry_hsa_restore();

  static std::atomic<uint64_t> faulty_agent = 0;
  const auto handler = [](const hsa_amd_event_t *event, void *) {
    faulty_agent = event->memory_fault.agent.handle;
    return HSA_STATUS_SUCCESS;
  };
  REQUIRE_HSA(hsa_amd_register_system_event_handler(handler, nullptr));
  ferry_hsa_fail_copy(FERRY_HSA_COPY_FAULTS);
  REQUIRE_HSA(copy(first, locked));
  CHECK(eventually([&] { return faulty_agent == by.handle; }));
  CHECK(hsa_signal_load_scacquire(done) == 1);
}

TEST_CASE_METHOD(Bench, "a violation that nobody collects, such as a call after fork, fails the process") {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    hsa_signal_load_scacquire(done);
    std::exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(WEXITSTATUS(status) == FERRY_HSA_EXIT_VIOLATION);
}

TEST_CASE_METHOD(Bench, "the second agent poses as a GPU", "[.gpu]") {
  REQUIRE(gpu_mode() == "on");
  by = agents[1];
  hsa_device_type_t type{};
  REQUIRE_HSA(hsa_agent_get_info(by, HSA_AGENT_INFO_DEVICE, &type));
  CHECK(type == HSA_DEVICE_TYPE_GPU);
  CHECK(pools_of(by).size() == 2); // Its memory, and its group segment.
  CHECK_FALSE(readable(second));
  CHECK_VIOLATION(copy(host.data(), second), "host's address of locked memory");
  CHECK_VIOLATION(copy(second, first), "no access to the source");

  REQUIRE_HSA(hsa_amd_memory_fill(second, 0x11223344, size / 4));
  REQUIRE_HSA(copy(alias, second));
  CHECK(finish() == 0);
  CHECK_BYTES(host, repeated({0x44, 0x33, 0x22, 0x11}, size));
}
