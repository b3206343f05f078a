// Work that declares its arguments: kernels, and other libraries' work. _kernel.py prepares the arguments.
#include "copy.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace ferry::python {
namespace {

/// From (object, access) pairs, where the object is an array or the bytes of a value.
class Arguments {
public:
  Arguments(const nb::list &pairs, const Stream &stream, bool wait) {
    for (const nb::handle pair : pairs) {
      const nb::object object = pair[0];
      const auto access = nb::cast<ferry_access>(pair[1]);
      if (nb::isinstance<nb::bytes>(object)) {
        const auto value = nb::borrow<nb::bytes>(object);
        list.push_back(ferry_arg_value(value.data(), value.size()));
        continue;
      }
      Array array = Operand(object, Use::read).array;
      array.wrap_for_call(stream.context);
      if (wait)
        array.wait(access);
      list.push_back(array.argument(access));
      if (array.memory->keeper)
        foreign_.emplace_back(std::move(array), access);
    }
  }

  void lend(const Stream &stream) const {
    for (const auto &[array, access] : foreign_)
      array.lend(stream, access);
  }

  std::vector<ferry_arg> list;

private:
  std::vector<std::pair<Array, ferry_access>> foreign_;
};

struct Code {
  Context context;
  KernelHandle handle;

  Code(Context owner, uint64_t kind, const nb::bytes &data, const std::string &entry,
       const std::vector<std::string> &options)
      : context(std::move(owner)) {
    std::vector<const char *> words(options.size() + 1);
    for (size_t index = 0; index < options.size(); ++index)
      words[index] = options[index].c_str();
    const ferry_kernel_source source{sizeof source, kind,          data.data(),
                                     data.size(),   entry.c_str(), words.data()};
    check(without_gil([&] { return ferry_kernel_make(context, &source, handle.out()); }));
  }

  [[nodiscard]] nb::object parameters() const {
    size_t count = 0;
    const ferry_status status = ferry_kernel_parameter_count(handle, &count);
    if (status == FERRY_ERR_UNSUPPORTED)
      return nb::none();
    check(status);
    nb::list all;
    for (size_t index = 0; index < count; ++index) {
      ferry_parameter_info info{};
      info.struct_size = sizeof info;
      check(ferry_kernel_get_parameter(handle, index, &info));
      all.append(nb::make_tuple(decoded(info.name), info.dtype, info.is_pointer != 0, info.is_const != 0,
                                info.size));
    }
    return all;
  }

  [[nodiscard]] nb::object type_problem(size_t index, ferry_dtype dtype, bool is_array,
                                        const char *name) const {
    const ferry_status status = ferry_kernel_check_type(handle, index, dtype, is_array ? 1 : 0, name);
    if (status == FERRY_ERR_INVALID)
      return decoded(ferry_last_error());
    check(status);
    return nb::none();
  }

  void launch(const std::array<uint64_t, 3> &blocks, const std::array<uint32_t, 3> &threads,
              uint32_t shared_bytes, const nb::list &pairs, const Stream *given) const {
    const ferry_grid grid{
        sizeof grid, {blocks[0], blocks[1], blocks[2]}, {threads[0], threads[1], threads[2]}, shared_bytes};
    run_on(given, context, [&](const Stream &stream) {
      const Arguments arguments(pairs, stream, !given);
      check(allocating([&] {
        return ferry_kernel_launch(handle, &grid, arguments.list.data(), arguments.list.size(),
                                   stream.handle);
      }));
      arguments.lend(stream);
    });
  }
};

/// No Python code may run between opening a bracket and the promise to close it: a KeyboardInterrupt there
/// would leave it open, and the thread unable to wait for anything.
struct Bracket {
  Stream stream;
  nb::list pairs;

  void open(const Arguments &arguments) const {
    stream.note_call();
    check(without_gil([&] {
      return ferry_stream_begin_native(stream.handle, arguments.list.data(), arguments.list.size());
    }));
    Blocker::begin();
  }

  void close(bool succeeded) const {
    const ferry_status status =
        ferry_stream_end_native(stream.handle, succeeded ? FERRY_OK : FERRY_ERR_INTERNAL);
    if (status != FERRY_ERR_INVALID && status != FERRY_ERR_UNSUPPORTED) // Those leave a bracket open.
      Blocker::end();
    check(status);
    stream.note_foreign_work();
  }

  void enter() const {
    const Arguments arguments(pairs, stream, false);
    try {
      open(arguments);
    } catch (const nb::python_error &) { // A poisoned input has poisoned the outputs.
      arguments.lend(stream);
      throw;
    }
  }

  void exit(const nb::args &raised) const {
    close(raised[0].is_none());
    Arguments(pairs, stream, false).lend(stream);
  }

  void join() const {
    open(Arguments(pairs, stream, false));
    close(true);
  }
};

/// Whether a kernel can use the array where it is.
bool is_packed(nb::handle object, size_t alignment) {
  const Array array = Operand(object, Use::read).array;
  return array.nbytes() == 0 || (array.contiguous(Order::c) && array.is_aligned(alignment));
}

/// Each array counts from its lowest byte to its highest.
bool spans_overlap(const Array &first, const Array &second) {
  const auto span_of = [](const Array &array) {
    const ferry_arg range = array.argument(FERRY_IN);
    BufferHandle span;
    check(ferry_buffer_view(array.memory->handle, range.offset, range.size, 0, span.out()));
    return span;
  };
  int result = 0;
  check(ferry_buffer_overlaps(span_of(first), span_of(second), &result));
  return result != 0;
}

} // namespace

void bind_launches(nb::module_ &module) {
  nb::class_<Code>(module, "_Code")
      .def(nb::init<Context, uint64_t, const nb::bytes &, const std::string &,
                    const std::vector<std::string> &>())
      .def("launch", &Code::launch, "blocks"_a, "threads"_a, "shared_bytes"_a, "pairs"_a, "stream"_a.none(),
           nb::sig("def launch(self, blocks: collections.abc.Sequence[int], threads: "
                   "collections.abc.Sequence[int], "
                   "shared_bytes: int, pairs: list[tuple[object, int]], stream: Stream | None) -> None"))
      .def("parameters", &Code::parameters,
           nb::sig("def parameters(self) -> list[tuple[str, int, bool, bool, int]] | None"))
      .def("type_problem", &Code::type_problem,
           nb::sig(
               "def type_problem(self, index: int, dtype: int, is_array: bool, name: str, /) -> str | None"))
      .def("max_threads", [](const Code &self) {
        uint32_t threads = 0;
        check(ferry_kernel_get_max_threads(self.handle, &threads));
        return threads;
      });

  nb::class_<Bracket>(module, "_Bracket")
      .def(nb::init<Stream, nb::list>(),
           nb::sig("def __init__(self, stream: Stream, pairs: list[tuple[object, int]], /) -> None"))
      .def("__enter__", &Bracket::enter)
      .def("__exit__", &Bracket::exit, nb::sig("def __exit__(self, *raised: object) -> None"))
      .def("join", &Bracket::join);
  module.def("_is_packed", is_packed);
  module.def("_spans_overlap", spans_overlap);
  module.def(
      "_queue_message", queue_message, "pairs"_a, "stream"_a.none(), "host"_a, "queue"_a,
      nb::sig(
          "def _queue_message(pairs: list[tuple[object, int]], stream: Stream | None, host: Context, "
          "queue: collections.abc.Callable[[int, list[tuple[int, int | None, str | None]]], int]) -> None"));
}

} // namespace ferry::python
