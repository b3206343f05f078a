#include "os/host_copy.hpp"

#include "os/locks.hpp"
#include "os/parallel.hpp"

#include <cstring>
#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace ferry {
namespace {

constexpr size_t share_bytes = 2 * MiB;

#ifdef __x86_64__
// AVX-512 stores measured no faster.
[[gnu::target("avx2")]] void stream_lines(std::byte *dst, const std::byte *src, size_t lines) noexcept {
  auto *to = reinterpret_cast<__m256i *>(dst);
  const auto *from = reinterpret_cast<const __m256i *>(src);
  for (; lines != 0; --lines, to += 2, from += 2) {
    const __m256i low = _mm256_loadu_si256(from);
    const __m256i high = _mm256_loadu_si256(from + 1);
    _mm256_stream_si256(to, low);
    _mm256_stream_si256(to + 1, high);
  }
}
#endif

void copy_past_cache(std::byte *dst, const std::byte *src, size_t size) noexcept {
  stream_host(dst, src, size);
  finish_streaming();
}

} // namespace

void stream_host(std::byte *dst, const std::byte *src, size_t size) noexcept {
  size_t done = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    const size_t head = std::min(size, -reinterpret_cast<uintptr_t>(dst) % cache_line);
    const size_t lines = (size - head) / cache_line;
    if (head != 0)
      std::memcpy(dst, src, head);
    stream_lines(dst + head, src + head, lines);
    done = head + lines * cache_line;
  }
#endif
  if (done != size)
    std::memcpy(dst + done, src + done, size - done);
}

void finish_streaming() noexcept {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

void copy_host(std::byte *dst, const std::byte *src, size_t size) noexcept {
  if (size < least_large_copy || Range::at(dst, size).overlaps(Range::at(src, size)))
    std::memmove(dst, src, size);
  else
    in_parallel(Workers::assistants(), size, share_bytes,
                [&](size_t first, size_t end) { copy_past_cache(dst + first, src + first, end - first); });
}

void copy_host_part(std::byte *dst, const std::byte *src, size_t size, size_t total) noexcept {
  if (total < least_large_copy)
    std::memcpy(dst, src, size);
  else
    copy_past_cache(dst, src, size);
}

void fill_host(std::byte *dst, size_t size, const std::byte *pattern, size_t pattern_size) noexcept {
  if (pattern_size == 1) {
    std::memset(dst, static_cast<int>(*pattern), size);
    return;
  }
  // Doubles what is there, up to a block that stays in the first-level cache.
  constexpr size_t block = 16 * KiB;
  std::memcpy(dst, pattern, pattern_size);
  for (size_t done = pattern_size; done < size;) {
    const size_t step = std::min({done, block, size - done});
    std::memcpy(dst + done, dst, step);
    done += step;
  }
}

} // namespace ferry
