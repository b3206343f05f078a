#include "driver/registry.hpp"

#include "os/log.hpp"
#include "os/process.hpp"

#include <charconv>

namespace ferry::driver {
namespace {

struct LoadingLocks {
  std::vector<std::mutex> each = std::vector<std::mutex>(backends().size());
};
constinit process::Global<LoadingLocks> loading;

[[noreturn]] void fail_forked(const Backend &backend) {
  fail(FERRY_ERR_FORKED, "the ", backend.name, " driver was loaded before fork(), and cannot be used in the ",
       "child; start the child with exec or spawn, or use \"host\"");
}

std::unique_ptr<Loaded> load_now(const Backend &backend) {
  auto loaded = std::make_unique<Loaded>();
  loaded->backend = &backend;
  loaded->epoch = process::epoch();
  log_debug("loading the ", backend.name, " driver");
  try {
    loaded->driver = backend.load();
  } catch (const Error &error) {
    loaded->problem = error.what();
    loaded->has_unusable_gpu = backend.gpu_is_installed();
    return loaded;
  }
  loaded->problem = loaded->driver->problem;
  loaded->has_unusable_gpu = loaded->driver->has_unusable_gpu;
  uint32_t ordinal = 0;
  for (ferry_device_info &device : loaded->driver->devices) {
    device.struct_size = sizeof device;
    device.ordinal = ordinal++;
    copy_text(device.driver, backend.name);
    copy_text(device.name, backend.embedded ? backend.name : concat(backend.name, ":", device.ordinal));
  }
  return loaded;
}

struct Name {
  std::string driver;
  size_t ordinal = 0;
};

/// "cuda:1", "cuda1" or "cuda".
std::optional<Name> parse_name(std::string_view typed) {
  const std::string text = folded(typed);
  const size_t letters = std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"), text.size());
  Name name{text.substr(0, letters)};
  if (name.driver == "cpu")
    name.driver = "host";
  std::string_view number = trimmed(std::string_view(text).substr(letters));
  if (number.empty())
    return name;
  number = trimmed(number.substr(number[0] == ':' ? 1 : 0));
  const char *const end = number.data() + number.size();
  const auto [rest, error] = std::from_chars(number.data(), end, name.ordinal);
  return error == std::errc() && rest == end ? std::optional(name) : std::nullopt;
}

/// The GPUs of the first driver that has any. Later drivers are not loaded, and may list the same ones.
std::vector<Device> find_gpus() {
  std::vector<Device> gpus;
  for (size_t index = 0; index < backends().size() && gpus.empty(); ++index) {
    const Loaded &loaded = load(index);
    for (const ferry_device_info &info : loaded.devices())
      if (info.is_gpu != 0)
        gpus.push_back({&loaded, &info});
  }
  return gpus;
}

/// "cuda (why); hsa (why)", for the vendors' drivers that are `wanted`. None has a GPU to offer.
std::string why_no_gpu(bool (*wanted)(const Loaded &)) {
  std::string reasons;
  for (size_t index = 0; index < backends().size(); ++index)
    if (const Loaded &loaded = load(index); !loaded.backend->embedded && wanted(loaded))
      join(reasons, "; ",
           concat(loaded.backend->name, " (", loaded.problem.empty() ? "no device is a GPU" : loaded.problem,
                  ")"));
  return reasons;
}

[[noreturn]] void fail_missing(std::string_view typed, const char *source, std::string_view why) {
  fail(FERRY_ERR_NO_DEVICE, "no device \"", typed, "\"", source, ": ", why, ". The devices here are ",
       device_list());
}

Device find_gpu(size_t ordinal, std::string_view typed, const char *source) {
  const std::vector<Device> gpus = find_gpus();
  if (ordinal < gpus.size())
    return gpus[ordinal];
  if (gpus.empty())
    fail_missing(typed, source, why_no_gpu([](const Loaded &) { return true; }));
  fail_missing(typed, source,
               concat(gpus[0].info->driver, " has ", gpus.size(), gpus.size() == 1 ? " GPU" : " GPUs"));
}

/// `source` says where the name came from, for messages.
Device find_named(std::string_view typed, const char *source) {
  const std::optional<Name> name = parse_name(typed);
  if (name && name->driver == "gpu")
    return find_gpu(name->ordinal, typed, source);
  std::string forms = "gpu";
  for (size_t index = 0; index < backends().size(); ++index) {
    const Backend &backend = backends()[index];
    join(forms, ", ", concat(backend.name, backend.embedded ? "" : ":N"));
    if (!name || name->driver != backend.name)
      continue;
    const Loaded &loaded = load(index);
    const size_t count = loaded.devices().size();
    if (name->ordinal < count)
      return {&loaded, &loaded.devices()[name->ordinal]};
    std::string why =
        count == 0 ? "" : concat(backend.name, " has ", count, count == 1 ? " device" : " devices");
    if (!loaded.problem.empty())
      join(why, "; ", loaded.problem);
    fail_missing(typed, source, why);
  }
  const bool amd = name && (name->driver == "hip" || name->driver == "rocm" || name->driver == "amd");
  forms += amd ? ", and AMD GPUs are hsa:N" : "";
  fail(FERRY_ERR_INVALID, "\"", typed, "\"", source, " is not a device name: the forms are ", forms,
       ". The devices here are ", device_list());
}

void check_not_inherited(const Loaded &loaded) {
  if (loaded.epoch != process::epoch() && !loaded.backend->embedded)
    fail_forked(*loaded.backend);
}

// Vendors finish setting up, exit handlers included, with their first context.
std::unique_ptr<Session> opened(const Device &device, std::unique_ptr<Session> session) noexcept {
  if (!device.loaded->backend->opened.exchange(true))
    process::stop_first_at_exit();
  return session;
}

} // namespace

const Loaded &load(size_t backend) {
  const Backend &entry = backends()[backend];
  if (const Loaded *loaded = entry.loaded.load(std::memory_order_acquire))
    return *loaded;
  const std::lock_guard lock(loading->each[backend]);
  if (const Loaded *loaded = entry.loaded.load(std::memory_order_acquire))
    return *loaded;

  if (entry.started_in != 0 && entry.started_in != process::epoch() && !entry.embedded)
    fail_forked(entry); // Another thread of the parent was half way through.
  entry.started_in = process::epoch();
  const Loaded *loaded = load_now(entry).release();
  process::stop_first_at_exit();
  entry.loaded.store(loaded, std::memory_order_release);
  log_debug(entry.name, ": ", loaded->devices().size(), " device(s)", loaded->problem.empty() ? "" : "; ",
            loaded->problem);
  return *loaded;
}

std::unique_ptr<Session> Device::open(bool exclusive) const {
  check_not_inherited(*loaded);
  return opened(*this, loaded->driver->open(*info, exclusive));
}

std::unique_ptr<Session> Device::adopt(NativeContext native) const {
  return opened(*this, loaded->driver->adopt(*info, native));
}

const Loaded &require(std::string_view name) {
  const auto named = [&](const Backend &backend) { return backend.name == name; };
  const Loaded &loaded =
      load(static_cast<size_t>(std::ranges::find_if(backends(), named) - backends().begin()));
  if (loaded.devices().empty())
    fail(FERRY_ERR_NO_DEVICE, "there is no ", name, " device: ", loaded.problem);
  check_not_inherited(loaded);
  return loaded;
}

std::vector<Device> all_devices() {
  std::vector<Device> devices;
  for (size_t index = 0; index < backends().size(); ++index) {
    const Loaded &loaded = load(index);
    for (const ferry_device_info &info : loaded.devices())
      devices.push_back({&loaded, &info});
  }
  return devices;
}

std::string device_list() {
  std::string list;
  for (const Device &device : all_devices())
    join(list, ", ", device.info->name);
  return list;
}

Device find_device(const char *name) {
  if (name)
    return find_named(name, "");
  if (!settings().device.empty())
    return find_named(settings().device, " (from FERRY_DEVICE)");
  if (const std::vector<Device> gpus = find_gpus(); !gpus.empty())
    return gpus[0];
  const std::string causes = why_no_gpu([](const Loaded &loaded) { return loaded.has_unusable_gpu; });
  if (!causes.empty())
    fail(FERRY_ERR_NO_DEVICE, "a GPU is installed, but cannot be used: ", causes,
         ". To run on the CPU instead, set FERRY_DEVICE=host");
  return find_named("host", "");
}

} // namespace ferry::driver
