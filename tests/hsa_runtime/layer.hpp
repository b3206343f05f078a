// The checking layer's state, and the way into it. control.h says what the layer is for.
#pragma once

#include "control.h"

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <string_view>
#include <vector>

#define FERRY_HSA_FUNCTIONS(X)                                                                               \
  X(hsa_init)                                                                                                \
  X(hsa_status_string)                                                                                       \
  X(hsa_system_get_info)                                                                                     \
  X(hsa_iterate_agents)                                                                                      \
  X(hsa_agent_get_info)                                                                                      \
  X(hsa_amd_agent_iterate_memory_pools)                                                                      \
  X(hsa_amd_memory_pool_get_info)                                                                            \
  X(hsa_amd_agent_memory_pool_get_info)                                                                      \
  X(hsa_amd_memory_pool_allocate)                                                                            \
  X(hsa_amd_memory_pool_free)                                                                                \
  X(hsa_amd_agents_allow_access)                                                                             \
  X(hsa_amd_memory_lock)                                                                                     \
  X(hsa_amd_memory_unlock)                                                                                   \
  X(hsa_amd_pointer_info)                                                                                    \
  X(hsa_amd_memory_async_copy)                                                                               \
  X(hsa_amd_memory_fill)                                                                                     \
  X(hsa_signal_create)                                                                                       \
  X(hsa_signal_destroy)                                                                                      \
  X(hsa_signal_store_screlease)                                                                              \
  X(hsa_signal_load_scacquire)                                                                               \
  X(hsa_signal_wait_scacquire)                                                                               \
  X(hsa_amd_register_system_event_handler)

namespace hsa_layer {

/// The real ROCr.
struct Runtime {
  Runtime();
#define FERRY_HSA_MEMBER(name) decltype(&::name) name; // NOLINT(bugprone-macro-parentheses)
  FERRY_HSA_FUNCTIONS(FERRY_HSA_MEMBER)
#undef FERRY_HSA_MEMBER
};

using Handle = uint64_t; ///< Of an agent, a pool or a signal.

struct Pool {
  Handle owner;
  bool coarse;
  size_t size;
};

/// An allocation, or locked memory.
struct Region {
  std::byte *address; ///< What agents use. Where it differs from `backing`, nothing can read it.
  std::byte *backing; ///< Where the bytes are.
  size_t size;
  const Pool *pool;         ///< Null if it is locked memory.
  std::set<Handle> granted; ///< Besides the pool's owner.
  size_t locks = 0;
};

/// Part of a region, at its backing address.
struct Extent {
  const Region *region;
  std::byte *begin;
  size_t size;

  [[nodiscard]] bool overlaps(const Extent &other) const {
    return begin < other.begin + other.size && other.begin < begin + size;
  }
};

struct Copy {
  Extent dst, src;
  hsa_agent_t dst_agent, src_agent;
  hsa_signal_value_t unfinished; ///< The signal's value until the copy ends.
  bool started = false;
};

enum class Gpu { off, on, small_bar, apu };

struct Layer {
  Layer();

  const Runtime real;
  std::mutex mutex;

  // What tests ask for.
  Gpu gpu_mode = Gpu::off;
  int default_peer = FERRY_HSA_PEER_ON;
  int peer = FERRY_HSA_PEER_ON;
  int next_copy = FERRY_HSA_COPY_SUCCEEDS;
  bool holding = false;
  bool hide_locks = false;
  struct {
    std::string function; ///< Empty for any.
    uint64_t calls_left = 0;
    hsa_status_t code = HSA_STATUS_SUCCESS;
  } failing;

  // What they observe.
  std::map<std::string_view, uint64_t> calls;
  uint64_t fallible_calls = 0;
  uint64_t peak_copies = 0;
  std::vector<std::string> violations;

  std::vector<Handle> agents; ///< Empty until hsa_init has succeeded.
  std::map<Handle, Pool> pools;
  std::map<const std::byte *, Region> regions; ///< By the agents' address.
  std::map<Handle, bool> signals;              ///< Whether a thread waits for it.
  std::map<Handle, Copy> copies;               ///< By completion signal.
  std::set<Handle> faulted;
  std::vector<std::pair<hsa_amd_system_event_callback_t, void *>> event_handlers;
  bool forked = false;
  bool exiting = false;

  [[nodiscard]] bool is_gpu(Handle agent) const { return gpu_mode != Gpu::off && agent == agents.back(); }
  void report(const std::string &violation);
};

/// Holds the layer's lock for one call into it.
class Entry {
public:
  explicit Entry(const char *function);
  ~Entry();

  /// Counts a call of the HSA API, and checks that it may be made now.
  void admit();
  /// Throws the status that a test has asked this call to return, if any.
  void inject_failure();

  /// Reports a violation, and throws the status that ends the call.
  [[noreturn]] void refuse(const auto &...complaint) {
    std::ostringstream text;
    ((text << function_ << ": ") << ... << complaint);
    layer.report(text.str());
    throw HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  void require(bool condition, const auto &...complaint) {
    if (!condition)
      refuse(complaint...);
  }

  /// Runs the caller's code, or a call that blocks, without the lock.
  auto unlocked(auto body) {
    lock_.unlock();
    const auto result = body();
    lock_.lock();
    return result;
  }

  Layer &layer;

private:
  const char *function_;
  std::unique_lock<std::mutex> lock_;
};

/// The body of an HSA function that returns a status.
hsa_status_t fallible(const char *function, auto body) try {
  Entry entry(function);
  entry.admit();
  entry.inject_failure();
  return body(entry, entry.layer);
} catch (hsa_status_t refusal) {
  return refusal;
}

// agents.cpp
void require_agent(Entry &entry, hsa_agent_t agent);
const Pool &require_pool(Entry &entry, hsa_amd_memory_pool_t pool);
hsa_amd_memory_pool_access_t access(const Layer &layer, Handle agent, const Pool &pool);

// memory.cpp
/// The pool's or locked memory that an agent's address stands for.
Extent require_extent(Entry &entry, const char *side, const void *address, size_t size);
bool reaches(Handle agent, const Region &region);

// copies.cpp
/// HSA orders no two copies, so the use of bytes that a running one conflicts with is a violation.
void require_no_conflict(Entry &entry, const Extent &extent, bool write);
void start_held_copies(Layer &layer);

} // namespace hsa_layer
