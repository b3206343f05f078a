// Between the public handles and the objects behind them.
#pragma once

#include "api/guard.hpp"
#include "objects/buffer.hpp"
#include "objects/event.hpp"
#include "objects/kernel.hpp"

namespace ferry::api {

// The class behind each C type.
Context *object_type(const ferry_ctx *);
Stream *object_type(const ferry_stream *);
Event *object_type(const ferry_event *);
Buffer *object_type(const ferry_buffer *);
Kernel *object_type(const ferry_kernel *);
template <class Opaque>
using Object = std::remove_pointer_t<decltype(object_type(std::declval<Opaque *>()))>;

template <class Opaque>
Opaque *to_handle(Object<Opaque> *object) noexcept {
  return reinterpret_cast<Opaque *>(static_cast<Handle *>(object));
}

/// Null unless the handle is one of its type. It may be the parent process's.
template <class Opaque>
Object<Opaque> *peek(const Opaque *handle) noexcept {
  auto *base = reinterpret_cast<Handle *>(const_cast<Opaque *>(handle));
  const bool fits =
      base && base->tag() == Object<Opaque>::type_tag && (!base->inherited() || base->is_ours());
  return fits ? static_cast<Object<Opaque> *>(base) : nullptr;
}

/// Null unless the handle can be used.
template <class Opaque>
Object<Opaque> *usable(const Opaque *handle) noexcept {
  auto *base = reinterpret_cast<Handle *>(const_cast<Opaque *>(handle));
  const bool fits = base && base->tag() == Object<Opaque>::type_tag && base->usable();
  return fits ? static_cast<Object<Opaque> *>(base) : nullptr;
}

[[noreturn]] void fail_unusable(const void *handle, Tag expected, const char *name);

/// Its context may be lost: for calls that have to wait before they say so.
template <class Opaque>
Object<Opaque> &unwrap_any(const Opaque *handle, const char *name) {
  auto *object = usable(handle);
  if (!object)
    fail_unusable(handle, Object<Opaque>::type_tag, name);
  return *object;
}

template <class Opaque>
Object<Opaque> &unwrap(const Opaque *handle, const char *name) {
  auto &object = unwrap_any(handle, name);
  if constexpr (std::is_same_v<Opaque, ferry_ctx>)
    object.health().check();
  else
    object.context().health().check();
  if constexpr (std::is_same_v<Opaque, ferry_stream>)
    object.check_not_captured();
  return object;
}

} // namespace ferry::api
