// The devices that tests run on.
#pragma once

#include <gpuferry/ferry.h>

#include <iosfwd>
#include <string>
#include <vector>

namespace ferry::test {

/// An ordered pair. Tests give each side a private context, so one device twice is two contexts.
struct DevicePair {
  std::string from;
  std::string to;
};
std::ostream &operator<<(std::ostream &out, const DevicePair &pair);

/// The name of every device that the library finds. The first call loads every driver.
const std::vector<std::string> &all_devices();

/// Those to test: all, or the devices and drivers that the comma-separated FERRY_TEST_ONLY names.
const std::vector<std::string> &devices();

/// Every ordered pair of devices(), each device with itself included.
const std::vector<DevicePair> &device_pairs();

/// The devices that the comma-separated FERRY_TEST_DEVICES says must be here.
std::vector<std::string> required_devices();

ferry_device_info device_info(size_t index);
ferry_device_info device_info(ferry_ctx *ctx);

/// "cuda" for "cuda:1".
std::string driver_of(const std::string &device);

} // namespace ferry::test
