#include "support/devices.hpp"

#include "support/handles.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>

namespace ferry::test {
namespace {

ferry_device_info described_by(auto function, auto which) {
  ferry_device_info info{};
  info.struct_size = sizeof info;
  must(function(which, &info));
  return info;
}

std::vector<std::string> list_in(const char *variable) {
  const char *setting = std::getenv(variable);
  std::istringstream list(setting ? setting : "");
  std::vector<std::string> names;
  for (std::string name; std::getline(list >> std::ws, name, ',');)
    names.push_back(name);
  return names;
}

} // namespace

std::ostream &operator<<(std::ostream &out, const DevicePair &pair) {
  return out << pair.from << " -> " << pair.to;
}

const std::vector<std::string> &all_devices() {
  static const auto names = [] {
    size_t count = 0;
    must(ferry_device_count(&count));
    std::vector<std::string> found(count);
    for (size_t index = 0; index < count; ++index)
      found[index] = device_info(index).name;
    return found;
  }();
  return names;
}

const std::vector<std::string> &devices() {
  static const auto names = [] {
    const std::vector<std::string> only = list_in("FERRY_TEST_ONLY");
    std::vector<std::string> chosen;
    for (const std::string &name : all_devices())
      if (only.empty() || std::ranges::count(only, name) + std::ranges::count(only, driver_of(name)) != 0)
        chosen.push_back(name);
    return chosen;
  }();
  return names;
}

const std::vector<DevicePair> &device_pairs() {
  static const auto pairs = [] {
    std::vector<DevicePair> all;
    for (const auto &from : devices())
      for (const auto &to : devices())
        all.push_back({from, to});
    return all;
  }();
  return pairs;
}

std::vector<std::string> required_devices() { return list_in("FERRY_TEST_DEVICES"); }

ferry_device_info device_info(size_t index) { return described_by(ferry_device_get_info, index); }

ferry_device_info device_info(ferry_ctx *ctx) { return described_by(ferry_ctx_get_device, ctx); }

std::string driver_of(const std::string &device) { return device.substr(0, device.find(':')); }

} // namespace ferry::test
