#include "ownership.hpp"

#include "layout.hpp"

#include <algorithm>
#include <unordered_map>

namespace ferry::python {
namespace {

/// How many arrays of each large allocation are on loan, by its owner.
auto &lent_arrays = *new std::unordered_map<PyObject *, size_t>;
constexpr size_t least_counted_bytes = 4096;

/// What a NumPy array or a memoryview is a view of, borrowed; else null.
PyObject *base_of(nb::handle object) {
  nb::object base = nb::none();
  if (object.type().is(numpy().ndarray))
    base = object.attr(numpy().base_name);
  else if (PyMemoryView_Check(object.ptr()))
    base = object.attr("obj");
  else if (PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject *>(numpy().ndarray.ptr())))
    base = numpy().ndarray.attr(numpy().base_name).attr("__get__")(object); // Not what a subclass calls that.
  return base.is_none() ? nullptr : base.ptr();
}

size_t size_of(PyObject *owner) noexcept {
  Py_buffer view;
  if (!PyObject_CheckBuffer(owner) || PyObject_GetBuffer(owner, &view, PyBUF_STRIDES) != 0) {
    PyErr_Clear();
    return 0;
  }
  const size_t size = view.len;
  PyBuffer_Release(&view);
  return size;
}

} // namespace

LentAllocation::LentAllocation(nb::handle array, size_t span) : bytes_(span) {
  PyObject *owner = array.ptr();
  while (PyObject *base = base_of(owner))
    owner = base;
  if (owner != array.ptr())
    bytes_ = std::max(span, size_of(owner));
  if (bytes_ >= least_counted_bytes) {
    is_first_ = lent_arrays[owner]++ == 0;
    counted_ = owner;
  }
}

LentAllocation::~LentAllocation() {
  if (!counted_)
    return;
  if (const auto count = lent_arrays.find(counted_); --count->second == 0)
    lent_arrays.erase(count);
}

// As Python's collector does, it looks for references other than those that it can account for.
std::vector<Orphan> find_orphans(const std::vector<QueuedArray> &queued) {
  struct Node {
    Py_ssize_t references = 0;
    PyObject *base = nullptr;
  };
  std::unordered_map<PyObject *, Node> nodes;
  for (const QueuedArray &each : queued) {
    Py_ssize_t references = 2; // The keeper's, and that of `each`.
    for (PyObject *object = each.array.ptr(); object; references = 1) {
      Node &node = nodes[object];
      const bool known = std::exchange(node.references, node.references + references) != 0;
      object = known ? nullptr : node.base = base_of(object);
    }
  }

  struct Allocation : Orphan {
    bool held = false;
  };
  std::unordered_map<PyObject *, Allocation> allocations;
  for (const QueuedArray &each : queued) {
    PyObject *owner = nullptr;
    bool held = false;
    for (PyObject *object = each.array.ptr(); object; object = nodes[object].base) {
      held = held || Py_REFCNT(object) > nodes[object].references;
      owner = object;
    }
    Allocation &allocation = allocations[owner];
    allocation.held = allocation.held || held;
    allocation.bytes = std::max(allocation.bytes, each.bytes);
    if (each.loan.second >= allocation.last_loan.second)
      allocation.last_loan = each.loan;
  }

  std::vector<Orphan> orphans;
  for (const auto &[owner, allocation] : allocations)
    if (!allocation.held)
      orphans.push_back({allocation.last_loan, allocation.bytes});
  std::ranges::sort(orphans, {}, [](const Orphan &orphan) { return orphan.last_loan.second; });
  return orphans;
}

} // namespace ferry::python
