#include "objects/host_function.hpp"

#include "os/last_error.hpp"

namespace ferry {
namespace {

class HostFunction final : public WorkOf<HostFunction> {
public:
  HostFunction(ferry_host_fn function, void *user, std::vector<BufferArgument> arguments) noexcept
      : WorkOf(Kind::host_function), function_(function), user_(user), arguments_(std::move(arguments)) {}

  [[nodiscard]] const char *name() const noexcept override { return "host function"; }

  void run(ferry_status status) override {
    status_ = status;
    this_caller.inside_host_function = true;
    const Failure thrown = Workers::call_user(
        [](void *pointer) {
          auto &self = *static_cast<HostFunction *>(pointer);
          self.status_ = self.function_(self.user_, self.status_);
        },
        this);
    this_caller.inside_host_function = false;
    thrown.prefixed("a host function threw: ").check();
    if (status_ != FERRY_OK)
      fail(status_, "a host function returned ", status_name(status_), " (", status_, ")",
           *last_error() == '\0' ? "" : ": ", last_error());
  }

private:
  ferry_host_fn function_;
  void *user_;
  std::vector<BufferArgument> arguments_; // So that the function can use their handles.
  ferry_status status_ = FERRY_OK;
};

} // namespace

void queue_host_function(Stream &stream, ferry_host_fn function, void *user,
                         std::vector<BufferArgument> arguments) {
  Footprint footprint;
  for (const BufferArgument &argument : arguments)
    if (argument.size != 0)
      argument.buffer->add_use(argument.offset, argument.size, argument.access, footprint);
  HostFunction work(function, user, std::move(arguments));
  stream.lane().enqueue(work, footprint);
}

} // namespace ferry
