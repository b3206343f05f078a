// Strided and batched copies on adopted memory, which takes other paths than the pool's.
#pragma once

#include "support/checks.hpp"
#include "support/kernels.hpp"
#include "support/native.hpp"

namespace ferry::test {

/// Overwrites the first 40 KiB of `adopted`. Each kind of buffer is its partner in turn, in both directions.
inline void check_shaped_copies(ferry_buffer *adopted, ferry_stream *stream) {
  constexpr int64_t rows = 70, columns = 66, size = rows * columns * 4, piece = 60;
  ferry_ctx *ctx = ferry_buffer_ctx(adopted);
  const Buffer mine = view(adopted, 0, size);
  const Bytes sent = pattern(size);
  Bytes transposed(size), reversed(size), pageable(size);
  for (int64_t at = 0; at < rows * columns; ++at)
    std::memcpy(&transposed[(at % columns * rows + at / columns) * 4], &sent[at * 4], 4);
  for (int64_t at = 0; at < size; at += piece)
    std::memcpy(&reversed[size - piece - at], &sent[at], piece);
  const Buffer partners[] = {view(adopted, 20 * KiB, size), alloc(ctx, size),
                             alloc(ctx, size, FERRY_BUFFER_PINNED), wrap(ctx, pageable.data(), size),
                             alloc(make_ctx(device_info(ctx).name), size)};
  for (const Buffer &partner : partners) {
    for (const bool outwards : {true, false}) {
      CAPTURE(&partner - partners, outwards);
      ferry_buffer *const src = outwards ? mine : partner, *const dst = outwards ? partner : mine;
      upload(src, sent);
      const int64_t shape[] = {rows, columns}, by_columns[] = {4, rows * 4};
      const ferry_array to{dst, 0, FERRY_U32, 2, shape, by_columns, 0},
          from{src, 0, FERRY_U32, 2, shape, nullptr, 0};
      CHECK_OK(ferry_array_copy_async(&to, &from, stream));
      CHECK_BYTES(download(dst), transposed);

      std::vector<ferry_copy> copies;
      for (size_t at = 0; at < size; at += piece)
        copies.push_back({dst, size - piece - at, src, at, piece});
      CHECK_OK(ferry_buffer_copy_batch_async(copies.data(), copies.size(), stream));
      CHECK_BYTES(download(dst), reversed);
    }
  }
}

} // namespace ferry::test
