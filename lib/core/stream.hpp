// The object behind ferry_stream.
#pragma once

#include "core/handle.hpp"
#include "core/lane.hpp"

namespace ferry {

class Context;

class Stream final : public Handle {
public:
  static constexpr Tag type_tag = Tag::stream;

  static Ref<Stream> make(Context &context);
  /// A context's default stream. It is part of the context, and keeps that alive only while it has
  /// references of its own.
  Stream(Context &context, Lane &lane) noexcept : Stream(context, lane, true) {}
  ~Stream() override = default;

  [[nodiscard]] Context &context() const noexcept { return context_; }
  [[nodiscard]] Lane &lane() const noexcept { return lane_; }

  void sync();

private:
  Stream(Context &context, Lane &lane, bool is_default) noexcept
      : Handle(type_tag, is_default ? 0 : 1), context_(context), lane_(lane), is_default_(is_default) {}
  void last_release() noexcept override;

  Context &context_;
  Lane &lane_;
  const bool is_default_;
};

} // namespace ferry
