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
  TensorTable(Buffer file, int64_t start, nb::object dtype_of)
      : file_(std::move(file)), start_(start), dtype_of_(std::move(dtype_of)) {}

  /// For the JSON parser to call with each object. A sound entry becomes its array at once, so that its dict
  /// and lists are freed before they cost a garbage collection. finish() deals with the rest, by name.
  nb::object convert(const nb::dict &object) {
    keys_ += object.size();
    try {
      if (const Type *const type = !damaged_ && is_entry(object) ? type_of(object) : nullptr)
        return array_of(nb::none(), object, *type);
    } catch (const nb::python_error &error) {
      if (!error.matches(PyExc_ValueError))
        throw;
      damaged_ = true;
    }
    return object;
  }

  /// In all the objects that convert() has been given.
  [[nodiscard]] size_t keys() const noexcept { return keys_; }

  /// Checks the whole table. An entry of a type that we lack becomes the name of that.
  void finish(const nb::dict &table) {
    std::vector<Extent> extents;
    extents.reserve(table.size());
    for (const auto [name, entry] : table) {
      if (nb::isinstance<Array>(entry)) {
        const Array &array = *nb::inst_ptr<Array>(entry);
        const int64_t begin = array.offset - file_.bytes.offset - start_;
        extents.push_back({begin, begin + array.nbytes(), name});
        continue;
      }
      if (!is_entry(entry))
        refuse(name, text("has {}, not a dtype, a shape and data_offsets", brief(entry)));
      extents.push_back(extent_of(name, member(entry, offsets_key_)));
      const Type *const type = type_of(entry);
      table[name] = type ? array_of(name, entry, *type) : nb::borrow(member(entry, dtype_key_));
    }
    check_disjoint(std::move(extents));
  }

private:
  struct Extent {
    int64_t begin, end;
    nb::handle name;
  };

  [[nodiscard]] bool is_entry(nb::handle object) const noexcept {
    return nb::isinstance<nb::str>(member(object, dtype_key_)) &&
           nb::isinstance<nb::list>(member(object, shape_key_)) &&
           nb::isinstance<nb::list>(member(object, offsets_key_));
  }

  [[nodiscard]] nb::object array_of(nb::handle name, nb::handle entry, const Type &type) const {
    const Extent extent = extent_of(name, member(entry, offsets_key_));
    Array array({type, shape_of(name, member(entry, shape_key_), type), Order::c});
    if (array.nbytes() != extent.end - extent.begin)
      refuse(name, text("has the shape {} of {}, which is {} bytes, but offsets that span {}",
                        to_tuple(array.shape), type.dtype, array.nbytes(), extent.end - extent.begin));
    array.memory = file_.bytes.memory;
    array.offset = file_.bytes.offset + start_ + extent.begin;
    array.readonly = file_.bytes.readonly;
    return nb::cast(std::move(array));
  }

  void check_disjoint(std::vector<Extent> extents) const {
    std::erase_if(extents, [](const Extent &extent) { return extent.begin == extent.end; });
    std::ranges::sort(extents, {}, &Extent::begin);
    const auto overlap = [](const Extent &first, const Extent &second) { return second.begin < first.end; };
    if (const auto found = std::ranges::adjacent_find(extents, overlap); found != extents.end())
      refuse(found->name, text("has offsets that overlap those of {}", brief(std::next(found)->name)));
  }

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

  /// Null if we lack it.
  const Type *type_of(nb::handle entry) {
    const nb::handle code = member(entry, dtype_key_);
    for (const auto &[known, type] : types_)
      if (PyUnicode_Compare(known.ptr(), code.ptr()) == 0)
        return &type;
    const nb::object dtype = dtype_of_(code);
    return dtype.is_none() ? nullptr : &types_.emplace_back(nb::borrow(code), Type::of(dtype)).second;
  }

  Buffer file_;
  int64_t start_;
  nb::object dtype_of_;
  nb::str dtype_key_{"dtype"}, shape_key_{"shape"}, offsets_key_{"data_offsets"};
  std::vector<std::pair<nb::object, Type>> types_;
  size_t keys_ = 0;
  bool damaged_ = false;
};

} // namespace

void bind_tensor_table(nb::module_ &module) {
  nb::class_<TensorTable>(module, "_TensorTable")
      .def(nb::init<Buffer, int64_t, nb::object>(),
           nb::sig("def __init__(self, file: Buffer, start: int, dtype_of: collections.abc.Callable[[str], "
                   "gpuferry._types.DType | None], /) -> None"))
      .def("convert", &TensorTable::convert,
           nb::sig("def convert(self, members: dict[str, typing.Any], /) -> object"))
      .def_prop_ro("key_count", &TensorTable::keys)
      .def("finish", &TensorTable::finish,
           nb::sig("def finish(self, table: dict[str, typing.Any], /) -> None"));
}

} // namespace ferry::python
