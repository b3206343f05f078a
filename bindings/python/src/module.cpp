#include "keeper.hpp"
#include "layout.hpp"

using namespace ferry::python;

NB_MODULE(_core, module) {
  module.doc() = "The compiled part of gpuferry.";
  nb::set_leak_warnings(false); // At exit, what queued work uses is left alive on purpose.
  numpy();
  watch_interpreter();
  bind_contexts(module);
  bind_streams(module);
  bind_arrays(module);
  bind_launches(module);
  bind_dlpack(module);

  module.def("_check", check);
  module.def("_writable_host_arrays", Keeper::writable_arrays,
             nb::sig("def _writable_host_arrays() -> list[gpuferry._types.HostArray]"));
  module.def("_version", ferry_version);
}
