#include "os/settings.hpp"

#include "os/cpus.hpp"
#include "os/process.hpp"

#include <charconv>
#include <cstdlib>

namespace ferry {
namespace {

constexpr uint64_t least_staging_bytes = 64 * KiB;
constinit process::Global<Settings> current;

bool one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), word) != choices.end();
}

std::optional<bool> parse_switch(std::string_view word) {
  if (one_of(word, {"1", "on", "true", "yes"}))
    return true;
  if (one_of(word, {"0", "off", "false", "no"}))
    return false;
  return std::nullopt;
}

std::optional<bool> parse_log_level(std::string_view word) {
  return word == "debug" ? true : word == "none" ? false : parse_switch(word);
}

std::optional<uint64_t> parse_staging_bytes(std::string_view word) {
  const auto bytes = parse_bytes(word);
  return bytes && *bytes >= least_staging_bytes ? bytes : std::nullopt;
}

/// For variables that choose code to run or a file to write: a set-user-ID program ignores them.
std::string_view trusted(const char *name) noexcept {
  const char *value = secure_getenv(name);
  return value ? value : "";
}

std::string find_cache_folder() {
  if (const std::string_view chosen = trusted("FERRY_CACHE_DIR"); !trimmed(chosen).empty())
    return std::string(chosen);
  if (const std::string_view caches = trusted("XDG_CACHE_HOME"); caches.starts_with('/'))
    return concat(caches, "/gpuferry");
  return trusted("HOME").starts_with('/') ? concat(trusted("HOME"), "/.cache/gpuferry") : "";
}

} // namespace

std::optional<uint64_t> parse_bytes(std::string_view typed) {
  const std::string text = folded(typed);
  const char *const end = text.data() + text.size();
  uint64_t whole = 0;
  auto [rest, error] = std::from_chars(text.data(), end, whole);
  if (error != std::errc())
    return std::nullopt;
  double fraction = 0;
  if (rest != end && *rest == '.')
    for (double place = 0.1; ++rest != end && *rest >= '0' && *rest <= '9'; place /= 10)
      fraction += place * (*rest - '0');

  const std::string_view unit = trimmed({rest, end});
  if (one_of(unit, {"", "b"}))
    return fraction == 0 ? std::optional(whole) : std::nullopt;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  if (power == unit.npos || !one_of(unit.substr(1), {"", "b", "i", "ib"}))
    return std::nullopt;
  const uint64_t scale = KiB << (10 * power);
  if (whole >= UINT64_MAX / scale)
    return std::nullopt;
  return whole * scale + static_cast<uint64_t>(fraction * static_cast<double>(scale));
}

Settings::Settings() {
  const auto read = [&](const char *name, auto &value, auto parse, const char *accepted) {
    const char *typed = std::getenv(name);
    if (!typed || trimmed(typed).empty())
      return;
    if (const auto parsed = parse(folded(typed)))
      value = *parsed;
    else if (!problem)
      problem = {FERRY_ERR_INVALID, concat("cannot use ", name, "=\"", typed, "\": give ", accepted)};
  };
  if (const char *typed = std::getenv("FERRY_DEVICE"))
    device = trimmed(typed);
  bool debug = false;
  read("FERRY_LOG", debug, parse_log_level, "debug or off");
  logging = debug;
  read("FERRY_FORCE_STAGING", force_staging, parse_switch, "1 or 0");
  read("FERRY_STAGING_BYTES", staging_bytes, parse_staging_bytes,
       "a size of 64K or more, such as 1048576, 64M or 1GiB");
  read("FERRY_POOL_BYTES", pool_bytes, parse_bytes, "a size such as 0, 1048576, 64M or 1GiB");
  read("FERRY_CACHE_BYTES", cache_bytes, parse_bytes, "a size such as 0, 1048576, 64M or 1GiB");
  read("FERRY_CPUS", cpus, parse_cpus, "a list of this machine's CPUs, such as 0-3,8");
  c_compiler = trimmed(trusted("FERRY_CC"));
  hsa_library = trimmed(trusted("FERRY_HSA_LIBRARY"));
  rocm_path = trimmed(trusted("ROCM_PATH"));
  trace_path = trimmed(trusted("FERRY_TRACE"));
  cache_folder = find_cache_folder();
}

const Settings &settings() { return *current; }

} // namespace ferry
