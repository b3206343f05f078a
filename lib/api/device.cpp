#include "api/checks.hpp"
#include "driver/registry.hpp"

using namespace ferry;
using namespace ferry::api;

ferry_status ferry_device_count(size_t *count) {
  return guard(__func__, [&] {
    required(count, "count") = 0;
    process::check_running();
    *count = driver::all_devices().size();
  });
}

ferry_status ferry_device_get_info(size_t index, ferry_device_info *info) {
  return guard(__func__, [&] {
    check_given(info, "info");
    process::check_running();
    const std::vector<driver::Device> devices = driver::all_devices();
    if (index >= devices.size())
      fail(FERRY_ERR_NO_DEVICE, "no device has index ", index, "; there are ", devices.size(), ": ",
           driver::device_list());
    write_versioned(info, *devices[index].info);
  });
}

ferry_status ferry_driver_count(size_t *count) {
  return guard(__func__, [&] { required(count, "count") = driver::backends().size(); });
}

ferry_status ferry_driver_get_info(size_t index, ferry_driver_info *info) {
  return guard(__func__, [&] {
    check_given(info, "info");
    process::check_running();
    if (index >= driver::backends().size())
      fail(FERRY_ERR_RANGE, "no driver has index ", index, "; there are ", driver::backends().size());
    const driver::Loaded &loaded = driver::load(index);
    ferry_driver_info found{};
    copy_text(found.name, loaded.backend->name);
    copy_text(found.problem, loaded.problem);
    found.device_count = loaded.devices().size();
    write_versioned(info, found);
  });
}
