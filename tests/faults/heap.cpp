// Replaces the ways in which the library takes heap memory, and tells its calls from others' by the address
// that they return to. The memory itself still comes from the C library, so sanitizers check it.
#include "countdown.hpp"
#include "fault.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <link.h>
#include <malloc.h>
#include <new>
#include <span>
#include <unwind.h>

namespace ferry::test {
namespace {

/// The machine code of one shared library.
struct Code {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool holds(uintptr_t address) const { return begin <= address && address < end; }

  static Code around(uintptr_t address) {
    const auto search = [](dl_phdr_info *object, size_t, void *result) {
      Code &code = *static_cast<Code *>(result);
      for (const auto &segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
        const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
        if (const Code loaded{start, start + segment.p_memsz};
            segment.p_type == PT_LOAD && loaded.holds(code.begin)) {
          code = loaded;
          return 1;
        }
      }
      return 0;
    };
    Code code{address, address};
    dl_iterate_phdr(search, &code);
    return code;
  }
};

// Both are empty until they are initialised, and the library is not called before then.
const Code library = Code::around(reinterpret_cast<uintptr_t>(&ferry_version));
const Code standard_library = Code::around(reinterpret_cast<uintptr_t>(&std::get_new_handler));

constinit Countdown allocations;
constinit std::atomic<int64_t> blocks{0};

/// What the standard library allocates, for a string say, is its caller's.
bool is_librarys(void *return_address) {
  struct Search {
    uintptr_t caller;
    bool reached = false;
  } search{reinterpret_cast<uintptr_t>(return_address)};
  const auto step = [](_Unwind_Context *frame, void *state) {
    auto &[caller, reached] = *static_cast<Search *>(state);
    reached = reached || _Unwind_GetIP(frame) == caller;
    caller = reached ? _Unwind_GetIP(frame) : caller;
    return standard_library.holds(caller) ? _URC_NO_REASON : _URC_NORMAL_STOP;
  };
  if (standard_library.holds(search.caller))
    _Unwind_Backtrace(step, &search);
  return library.holds(search.caller);
}

/// Just before each block from operator new.
struct alignas(std::max_align_t) Header {
  void *start;
  bool counted;
};

void *take(size_t size, std::align_val_t wanted, void *return_address) noexcept {
  const bool counted = is_librarys(return_address);
  const size_t alignment = std::max(static_cast<size_t>(wanted), sizeof(Header));
  void *start = counted && allocations.tick() ? nullptr : memalign(alignment, alignment + size);
  if (!start)
    return nullptr;
  blocks.fetch_add(counted ? 1 : 0, relaxed);
  return new (static_cast<char *>(start) + alignment - sizeof(Header)) Header{start, counted} + 1;
}

void give_back(void *block) noexcept {
  if (!block)
    return;
  const Header header = static_cast<Header *>(block)[-1];
  blocks.fetch_sub(header.counted ? 1 : 0, relaxed);
  std::free(header.start);
}

void *or_throw(void *block) { return block ? block : throw std::bad_alloc(); }

} // namespace

Fault heap_fault() {
  return {"a heap allocation",
          [](uint64_t nth) { allocations.start(nth); },
          [] { return allocations.running(); },
          {FERRY_ERR_OUT_OF_MEMORY},
          "memory"};
}

int64_t library_blocks() { return blocks; }

} // namespace ferry::test

using namespace ferry::test;
using std::align_val_t, std::nothrow_t;

// Every form, because a sanitizer's do not call one another. NOLINTBEGIN(bugprone-macro-parentheses)
#define TAKE(alignment) take(size, alignment, __builtin_return_address(0))
#define REPLACE(New, Delete)                                                                                 \
  void *operator New(size_t size) { return or_throw(TAKE({})); }                                             \
  void *operator New(size_t size, align_val_t to) { return or_throw(TAKE(to)); }                             \
  void *operator New(size_t size, const nothrow_t &) noexcept { return TAKE({}); }                           \
  void *operator New(size_t size, align_val_t to, const nothrow_t &) noexcept { return TAKE(to); }           \
  void operator Delete(void *block) noexcept { give_back(block); }                                           \
  void operator Delete(void *block, size_t) noexcept { give_back(block); }                                   \
  void operator Delete(void *block, align_val_t) noexcept { give_back(block); }                              \
  void operator Delete(void *block, size_t, align_val_t) noexcept { give_back(block); }                      \
  void operator Delete(void *block, const nothrow_t &) noexcept { give_back(block); }                        \
  void operator Delete(void *block, align_val_t, const nothrow_t &) noexcept { give_back(block); }
// NOLINTEND(bugprone-macro-parentheses)
REPLACE(new, delete)
REPLACE(new[], delete[])

// Buffers of the host driver, and the staging ring.
extern "C" int posix_memalign(void **block, size_t alignment, size_t size) noexcept {
  *block =
      is_librarys(__builtin_return_address(0)) && allocations.tick() ? nullptr : memalign(alignment, size);
  return *block ? 0 : ENOMEM;
}
