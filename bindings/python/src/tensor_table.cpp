// From the parsed header of a .safetensors file to its arrays. For small tensors, doing this in Python takes
// longer than reading them.
#include "array.hpp"

#include <algorithm>

namespace ferry::python {
namespace {

class TensorTable {
public:
  /// @param start Of the tensors' bytes, from which their offsets count.
  /// @param dtype_of Gives the NumPy type for the format's name of one, or None.
  TensorTable(const Buffer &file, int64_t start, nb::handle dtype_of)
      : file_(file), start_(start), dtype_of_(dtype_of) {}

  /// A DeviceArray, or the name of its type if we lack that.
  nb::object add(nb::handle name, nb::handle entry) {
    const nb::handle code = member(entry, dtype_key_), counts = member(entry, shape_key_),
                     offsets = member(entry, offsets_key_);
    if (!PyUnicode_Check(code.ptr()) || !PyList_Check(counts.ptr()) || !PyList_Check(offsets.ptr()))
      refuse(name, text("has {}, not a dtype, a shape and data_offsets", brief(entry)));
    const Extent &extent = extents_.emplace_back(extent_of(name, offsets));
    const Type *const type = type_of(code);
    if (!type)
      return nb::borrow(code);

    Array array({*type, shape_of(name, counts, *type), Order::c});
    if (array.nbytes() != extent.end - extent.begin)
      refuse(name, text("has the shape {} of {}, which is {} bytes, but offsets that span {}", counts, code,
                        array.nbytes(), extent.end - extent.begin));
    array.memory = file_.bytes.memory;
    array.offset = file_.bytes.offset + start_ + extent.begin;
    array.readonly = file_.bytes.readonly;
    return nb::cast(std::move(array));
  }

  void check_disjoint() {
    std::erase_if(extents_, [](const Extent &extent) { return extent.begin == extent.end; });
    std::ranges::sort(extents_, {}, &Extent::begin);
    const auto overlap = [](const Extent &first, const Extent &second) { return second.begin < first.end; };
    if (const auto found = std::ranges::adjacent_find(extents_, overlap); found != extents_.end())
      refuse(found->name, text("has offsets that overlap those of {}", brief(std::next(found)->name)));
  }

private:
  struct Extent {
    int64_t begin, end;
    nb::handle name;
  };

  static nb::object brief(nb::handle value) { return from_python("gpuferry._files", "brief")(value); }

  [[noreturn]] void refuse(nb::handle name, const std::string &problem) const {
    raise(from_python("gpuferry._files", "bad_file")(Buffer(file_),
                                                     text("the tensor {} {}", brief(name), problem.c_str())));
  }

  /// None if there is none.
  static nb::handle member(nb::handle entry, nb::handle key) noexcept {
    PyObject *const value = PyDict_Check(entry.ptr()) ? PyDict_GetItem(entry.ptr(), key.ptr()) : nullptr;
    return value ? value : Py_None;
  }

  /// Negative unless it is a whole number from 0 up. One that is too large for 64 bits is INT64_MAX.
  static int64_t count_of(nb::handle value) noexcept {
    int overflow = 0;
    const int64_t count =
        PyLong_CheckExact(value.ptr()) ? PyLong_AsLongLongAndOverflow(value.ptr(), &overflow) : -1;
    return overflow > 0 ? INT64_MAX : count;
  }

  [[nodiscard]] Extent extent_of(nb::handle name, nb::handle offsets) const {
    const auto pair = nb::borrow<nb::list>(offsets);
    const Extent extent =
        pair.size() == 2 ? Extent{count_of(pair[0]), count_of(pair[1]), name} : Extent{-1, -1, name};
    if (extent.begin < 0 || extent.end < extent.begin)
      refuse(name, text("has the data_offsets {}, which are no range of bytes", brief(offsets)));
    if (const int64_t room = file_.bytes.nbytes() - start_; extent.end > room)
      refuse(name, text("has the offsets {}, past the end of the file's {} bytes of data; is it truncated?",
                        brief(offsets), room));
    return extent;
  }

  [[nodiscard]] Dims shape_of(nb::handle name, nb::handle counts, const Type &type) const {
    const auto list = nb::borrow<nb::list>(counts);
    if (list.size() > FERRY_MAX_DIMS)
      refuse(name, text("has a shape of {} dimensions, which are more than {}", list.size(), FERRY_MAX_DIMS));
    Dims shape;
    shape.reserve(list.size());
    int64_t bytes = type.size;
    for (const nb::handle item : list) {
      const int64_t count = shape.emplace_back(count_of(item));
      if (count < 0)
        refuse(name, text("has the shape {}, which is not of whole numbers from 0 up", brief(counts)));
      if (count == INT64_MAX || __builtin_mul_overflow(bytes, std::max<int64_t>(count, 1), &bytes))
        refuse(name, text("has the shape {}, which is too large for any array", brief(counts)));
    }
    return shape;
  }

  const Type *type_of(nb::handle code) {
    for (const auto &[known, type] : types_)
      if (PyUnicode_Compare(known.ptr(), code.ptr()) == 0)
        return &type;
    const nb::object dtype = dtype_of_(code);
    return dtype.is_none() ? nullptr : &types_.emplace_back(code, Type::of(dtype)).second;
  }

  const Buffer &file_;
  int64_t start_;
  nb::handle dtype_of_;
  nb::str dtype_key_{"dtype"}, shape_key_{"shape"}, offsets_key_{"data_offsets"};
  std::vector<std::pair<nb::handle, Type>> types_;
  std::vector<Extent> extents_;
};

nb::dict tensors_of(const Buffer &file, int64_t start, const nb::dict &entries, nb::handle dtype_of) {
  TensorTable table(file, start, dtype_of);
  nb::dict tensors;
  for (const auto [name, entry] : entries)
    tensors[name] = table.add(name, entry);
  table.check_disjoint();
  return tensors;
}

} // namespace

void bind_tensor_table(nb::module_ &module) {
  module.def(
      "_tensors_of", tensors_of, "file"_a, "start"_a, "entries"_a, "dtype_of"_a,
      nb::sig(
          "def _tensors_of(file: Buffer, start: int, entries: dict[str, typing.Any], dtype_of: "
          "collections.abc.Callable[[str], gpuferry._types.DType | None]) -> dict[str, DeviceArray | str]"),
      "Checks a safetensors header's entries. A tensor of a type that we lack gives the name of that.");
}

} // namespace ferry::python
