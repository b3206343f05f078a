#include "compiler/cache.hpp"

#include "compiler/disk_cache.hpp"
#include "os/log.hpp"
#include "os/process.hpp"

#include <list>
#include <unordered_map>

namespace ferry::kernel_cache {
namespace {

using driver::Binary;

constexpr size_t most_bytes_in_memory = 32 * MiB;

class Recent {
public:
  std::shared_ptr<const Binary> find(std::string_view key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end())
      return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->binary;
  }

  void store(const std::string &key, const std::shared_ptr<const Binary> &binary) {
    std::list<Entry> fresh{{key, binary}};
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end())
      erase(found->second);
    index_.emplace(fresh.front().key, fresh.begin());
    bytes_ += fresh.front().bytes();
    entries_.splice(entries_.begin(), fresh);
    while (bytes_ > most_bytes_in_memory)
      erase(std::prev(entries_.end()));
  }

private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Binary> binary;
    [[nodiscard]] size_t bytes() const noexcept { return key.size() + binary->code.size(); }
  };

  void erase(std::list<Entry>::iterator entry) {
    bytes_ -= entry->bytes();
    index_.erase(entry->key);
    entries_.erase(entry);
  }

  std::mutex mutex_;
  std::list<Entry> entries_; // The latest first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
  size_t bytes_ = 0;
};
constinit process::Global<Recent> recent;

/// A field is its length in decimal, a colon and its bytes.
std::string fields(const auto &...parts) {
  return concat(concat(std::string_view(parts).size(), ":", parts)...);
}

std::string_view take_field(std::string_view &text) {
  size_t size = 0;
  const size_t start = std::from_chars(text.data(), text.data() + text.size(), size).ptr - text.data() + 1;
  if (start == 1 || start > text.size() || size > text.size() - start)
    fail(FERRY_ERR_INTERNAL, "an entry is of another format");
  const std::string_view field = text.substr(start, size);
  text.remove_prefix(start + size);
  return field;
}

std::string encode(const Binary &binary) {
  std::string text = fields(binary.code, binary.symbol, binary.signature ? "known" : "");
  if (binary.signature)
    for (const driver::Parameter &parameter : *binary.signature)
      text +=
          fields(concat(static_cast<int>(parameter.kind)), concat(parameter.size), concat(parameter.dtype),
                 parameter.is_const ? "const" : "", parameter.name, concat(parameter.lane));
  return text;
}

Binary decode(std::string_view text) {
  Binary binary;
  binary.code = take_field(text);
  binary.symbol = take_field(text);
  if (!take_field(text).empty()) {
    for (binary.signature.emplace(); !text.empty();) {
      const auto number = [&] { return static_cast<uint32_t>(std::stoul(std::string(take_field(text)))); };
      binary.signature->push_back({static_cast<driver::Parameter::Kind>(number()), number(), number(),
                                   !take_field(text).empty(), std::string(take_field(text)), number()});
    }
  }
  return binary;
}

void or_log(auto step) noexcept {
  if (const Failure failure = attempt(step))
    log_debug("kernel cache: ", failure.message());
}

} // namespace

std::string key(std::string_view toolchain, const driver::Source &source) {
  std::string text = fields("gpuferry " FERRY_VERSION_TEXT ", format 3", toolchain,
                            source.portable ? "portable" : "native", source.entry, source.text);
  for (const std::string &option : source.options)
    text += fields(option);
  return text;
}

std::shared_ptr<const Binary> find(const std::string &key) noexcept {
  std::shared_ptr<const Binary> binary;
  or_log([&] {
    binary = recent->find(key);
    if (const auto stored = binary ? std::nullopt : disk_cache::read(key)) {
      binary = std::make_shared<Binary>(decode(*stored));
      recent->store(key, binary);
    }
  });
  return binary;
}

void store(const std::string &key, const std::shared_ptr<const Binary> &binary) noexcept {
  or_log([&] { recent->store(key, binary); });
  or_log([&] { disk_cache::write(key, encode(*binary)); });
}

} // namespace ferry::kernel_cache
