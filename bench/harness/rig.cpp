#include "harness/rig.hpp"

#include "common/pattern.hpp"

#include <algorithm>
#include <cstring>

namespace cli::bench {
namespace {

constexpr uint8_t wiped = 0xEE;
/// Enough that memcpy takes the path that it does for larger sizes.
constexpr size_t most_probed = 64 << 20;

bool is_pinned(const Job &job) { return job.kind == Job::write_pinned || job.kind == Job::read_pinned; }
bool is_write(const Job &job) { return job.kind == Job::write || job.kind == Job::write_pinned; }
bool is_read(const Job &job) { return job.kind == Job::read || job.kind == Job::read_pinned; }

std::span<uint8_t> filled(std::span<uint8_t> bytes, uint8_t value) {
  std::memset(bytes.data(), value, bytes.size());
  return bytes;
}

} // namespace

HostSide::HostSide(size_t bytes) : noise(bytes + shift_room), scratch(bytes + shift_room) {
  fill_with_noise(noise.bytes());
}

Rig::Rig(const HostSide &host, size_t bytes, std::unique_ptr<RawDevice> device,
         std::unique_ptr<RawDevice> other)
    : noise_(host.noise.bytes()), scratch_(host.scratch.bytes()), bytes_(bytes), device_(std::move(device)),
      other_(std::move(other)), source_device_(other_ ? *other_ : *device_), name_(device_->traits().driver),
      src_(source_device_.allocate(bytes + shift_room)), dst_(device_->allocate(bytes + shift_room)) {
  source_device_.write(src_, 0, noise_.first(bytes));
}

std::string Rig::ferry_route() const {
  const char *route = "";
  require(ferry_buffer_route(reinterpret_cast<ferry_buffer *>(dst_), reinterpret_cast<ferry_buffer *>(src_),
                             &route));
  return route;
}

void Rig::wipe(Memory memory, size_t size) { device_->write(memory, 0, filled(scratch_.first(size), wiped)); }

std::span<uint8_t> Rig::fetch(Memory memory, size_t offset, size_t size) {
  device_->read(filled(scratch_.first(size), wiped), memory, offset);
  return scratch_.first(size);
}

Contender Rig::contender(const Job &job) {
  if (job.kind == Job::chain || job.kind == Job::ping_pong)
    return chain(job);
  if (job.kind == Job::launch)
    return launches(job);
  if (job.kind == Job::allocation)
    return allocations(job);
  provide_for(job);
  const auto probe = [&](size_t shift) {
    transfer(job, shift, 0, std::min(job.size, most_probed));
    device_->finish();
  };
  return placed(job, job.size < shift_room ? 0 : best_shift(probe));
}

void Rig::provide_for(const Job &job) {
  if (is_pinned(job) && pinned_.empty())
    pinned_ = device_->allocate_pinned(bytes_ + shift_room);
}

void Rig::transfer(const Job &job, size_t shift, size_t offset, size_t size) {
  if (job.kind == Job::copy)
    device_->copy_async(dst_, shift + offset, src_, offset, size);
  else if (job.kind == Job::between)
    device_->copy_from(source_device_, dst_, shift + offset, src_, offset, size);
  else if (is_write(job))
    device_->write(dst_, offset, (is_pinned(job) ? pinned_ : noise_).subspan(shift + offset, size));
  else
    source_device_.read((is_pinned(job) ? pinned_ : scratch_).subspan(shift + offset, size), src_, offset);
}

Contender Rig::placed(const Job &job, size_t shift) {
  provide_for(job);
  Contender made;
  made.run = [=, this] {
    for (size_t offset = 0; offset < job.bytes(); offset += job.size)
      transfer(job, shift, offset, job.size);
  };
  made.wait = [this] { device_->finish(); };
  const auto expected = noise_.subspan(is_write(job) ? shift : 0, job.bytes());
  if (is_read(job)) {
    const auto got = (is_pinned(job) ? pinned_ : scratch_).subspan(shift, job.bytes());
    made.wipe = [=] { filled(got, wiped); };
    made.check = [=, this] { require_same_bytes(got, expected, name_); };
    return made;
  }
  if (is_pinned(job))
    std::memcpy(pinned_.data(), noise_.data(), pinned_.size());
  const size_t start = is_write(job) ? 0 : shift;
  made.wipe = [=, this] { wipe(dst_, start + job.bytes()); };
  made.check = [=, this] { require_same_bytes(fetch(dst_, start, job.bytes()), expected, name_); };
  return made;
}

// The first slot's bytes go through all the others: the even ones in one buffer, the odd ones in the other.
Contender Rig::chain(const Job &job) {
  const std::array buffers{src_, dst_};
  const auto copy = job.kind == Job::chain ? &RawDevice::copy_async : &RawDevice::copy_in_turn;
  const size_t all = job.bytes() + job.size;
  Contender made;
  made.run = [=, this] {
    for (size_t i = 0; i < job.count; ++i)
      (*device_.*copy)(buffers[1 - i % 2], (i + 1) * job.size, buffers[i % 2], i * job.size, job.size);
  };
  made.wait = [this] { device_->finish(); };
  made.wipe = [=, this] {
    wipe(src_, all);
    wipe(dst_, all);
    device_->write(src_, 0, noise_.first(job.size));
  };
  made.check = [=, this] {
    for (size_t side = 0; side < 2; ++side)
      for (auto got = fetch(buffers[side], 0, all).subspan(side * job.size); !got.empty();
           got = got.subspan(std::min(2 * job.size, got.size())))
        require_same_bytes(got, noise_.first(job.size), name_);
  };
  return made;
}

// The inputs change places every time, so that nobody gains by leaving the arguments set.
Contender Rig::launches(const Job &job) {
  const auto threads = static_cast<uint32_t>(job.size / sizeof(uint32_t));
  const std::array inputs{src_, device_->allocate(job.size)};
  device_->write(inputs[1], 0, noise_.subspan(job.size, job.size));
  device_->load_kernels();
  Contender made;
  made.run = [=, this] {
    for (size_t i = 0; i < job.count; ++i)
      device_->accumulate(dst_, inputs[i % 2], inputs[1 - i % 2], threads);
  };
  made.wait = [this] { device_->finish(); };
  made.wipe = [=, this] { device_->write(dst_, 0, filled(scratch_.first(job.size), 0)); };
  made.check = [=, this] {
    std::vector<uint32_t> words(size_t{2} * threads);
    std::memcpy(words.data(), noise_.data(), 2 * job.size);
    for (size_t i = 0; i < threads; ++i)
      words[i] = static_cast<uint32_t>(job.count) * (words[i] + words[threads + i]);
    require_same_bytes(fetch(dst_, 0, job.size), {reinterpret_cast<uint8_t *>(words.data()), job.size},
                       name_);
  };
  return made;
}

// A released buffer cannot be read, so the check is a loop of its own. It soils each for the next.
Contender Rig::allocations(const Job &job) {
  Contender made;
  made.run = [=, this] {
    for (size_t i = 0; i < job.count; ++i)
      device_->release(device_->allocate_zeroed(job.size));
  };
  made.wait = [this] { device_->finish(); };
  made.check = [=, this] {
    const std::vector<uint8_t> zeros(job.size);
    for (size_t i = 0; i < job.count; ++i) {
      const Memory memory = device_->allocate_zeroed(job.size);
      require_same_bytes(fetch(memory, 0, job.size), zeros, name_);
      wipe(memory, job.size);
      device_->release(memory);
    }
  };
  return made;
}

NullCounts NullCounts::now() {
  const auto count = [](const char *name) {
    return reinterpret_cast<uint64_t (*)()>(vendor_symbol("libcuda.so.1", name))();
  };
  return {count("ferry_null_operations"), count("ferry_null_bytes")};
}

void NullCounts::require_since(size_t count, std::optional<size_t> size) const {
  const NullCounts end = now();
  if (end.operations - operations != count || (size && end.bytes - bytes != *size))
    throw std::runtime_error("the driver was given " + std::to_string(end.bytes - bytes) + " bytes in " +
                             std::to_string(end.operations - operations) + " operations, not " +
                             (size ? std::to_string(*size) + " in " : "") + std::to_string(count));
}

} // namespace cli::bench
