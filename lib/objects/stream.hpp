// The object behind ferry_stream.
#pragma once

#include "objects/handle.hpp"
#include "objects/release_function.hpp"
#include "order/lane.hpp"

namespace ferry {

class Context;

class Stream : public Handle {
public:
  static constexpr Tag type_tag = Tag::stream;

  static Ref<Stream> make(Context &context);
  /// See ferry_stream_adopt().
  static Ref<Stream> adopt(Context &context, void *native, ReleaseFunction release);
  /// A context's default stream. It is part of the context, and keeps that alive only while it has
  /// references of its own.
  Stream(Context &context, Lane &lane) noexcept : Stream(context, lane, Kind::is_default) {}
  ~Stream() override = default;

  [[nodiscard]] Context &context() const noexcept { return context_; }
  [[nodiscard]] Lane &lane() const noexcept { return lane_; }

  /// Every call that would touch the vendor's stream starts with this.
  void check_not_captured() const {
    if (lane_.may_be_captured()) [[unlikely]]
      lane_.queue()->check_not_captured();
  }
  void sync();

protected:
  enum class Kind : uint8_t { is_default, made, adopted };

  Stream(Context &context, Lane &lane, Kind kind) noexcept
      : Handle(type_tag, kind == Kind::is_default ? 0 : 1), context_(context), lane_(lane), kind_(kind) {}

private:
  void last_release() noexcept override;

  Context &context_;
  Lane &lane_;
  const Kind kind_;
};

} // namespace ferry
