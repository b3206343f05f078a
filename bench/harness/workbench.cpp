#include "harness/workbench.hpp"

#include "common/pattern.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace cli::bench {

void wipe(const Buffer &buffer) {
  const size_t size = ferry_buffer_size(buffer.get());
  require(ferry_buffer_fill_async(buffer.get(), 0, size, &wiped_byte, sizeof wiped_byte, nullptr));
  require(ferry_buffer_sync(buffer.get(), 0, size, FERRY_IN));
}

std::span<uint8_t> host_bytes(const Buffer &buffer) {
  void *start = nullptr;
  require(ferry_buffer_host_pointer(buffer.get(), &start));
  return {static_cast<uint8_t *>(start), ferry_buffer_size(buffer.get())};
}

std::vector<size_t> shuffled(size_t count, unsigned seed) {
  std::vector<size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), std::mt19937(seed));
  return numbers;
}

Workbench::Workbench(const Context &from, const Context &to, std::unique_ptr<RawDevice> baseline,
                     size_t bytes)
    : size(bytes), host(size), scratch(size + shift_room), data(host.bytes()),
      source(make_buffer(from, size)), destination(make_buffer(to, size + shift_room)),
      raw(std::move(baseline)), raw_source(raw->allocate(size)),
      raw_destination(raw->allocate(size + shift_room)) {
  fill_with_noise(host.bytes());
  wipe(source);
  wipe(destination);
  raw->write(raw_source, 0, scratch.bytes().first(size));
  raw->write(raw_destination, 0, scratch.bytes());
}

void Workbench::load_sources() const {
  require(ferry_buffer_write(source.get(), 0, data.data(), size));
  raw->write(raw_source, 0, data);
}

Contender Workbench::ferry_contender(std::function<void()> run, std::span<const uint8_t> expected,
                                     size_t offset) const {
  const auto check = [=, this] {
    std::fill(scratch.bytes().begin(), scratch.bytes().end(), 0);
    require(ferry_buffer_read(scratch.bytes().data(), destination.get(), offset, size));
    require_same_bytes(scratch.bytes(), expected, "gpuferry");
  };
  return {.run = std::move(run), .wipe = [this] { wipe(destination); }, .check = check};
}

Contender Workbench::raw_contender(std::function<void()> run, std::span<const uint8_t> expected,
                                   size_t offset) const {
  const auto wipe_raw = [this] {
    std::fill(scratch.bytes().begin(), scratch.bytes().end(), wiped_byte);
    raw->write(raw_destination, 0, scratch.bytes());
  };
  const auto check = [=, this] {
    raw->read(scratch.bytes().first(size), raw_destination, offset);
    require_same_bytes(scratch.bytes(), expected, "the baseline");
  };
  return {.run = std::move(run), .wipe = wipe_raw, .check = check};
}

Comparison Workbench::compare_copies(int repetitions) const {
  const auto raw_copy = [&](size_t offset) {
    raw->copy_async(raw_destination, offset, raw_source, 0, size);
    raw->finish();
  };
  const size_t shift = best_shift(raw_copy);
  const auto copy = [&] { require(ferry_buffer_copy(destination.get(), shift, source.get(), 0, size)); };
  return compare(ferry_contender(copy, data, shift), raw_contender([&] { raw_copy(shift); }, data, shift),
                 repetitions);
}

} // namespace cli::bench
