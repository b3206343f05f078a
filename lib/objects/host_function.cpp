#include "objects/host_function.hpp"

#include "os/last_error.hpp"

namespace ferry {
namespace {

class HostFunction final : public UserCode {
public:
  HostFunction(ferry_host_fn function, void *user, std::vector<BufferArgument> arguments) noexcept
      : UserCode(false), function_(function), user_(user), arguments_(std::move(arguments)) {}

  bool run(const Invocation &invocation) override {
    const Failure &told = invocation.input ? invocation.input : invocation.earlier;
    status_ = told.status();
    set_last_error(told.message());
    this_caller.inside_host_function = true;
    const Failure thrown =
        Workers::call_user([&] { status_ = function_(user_, status_); }, &mask).value_or(Failure());
    this_caller.inside_host_function = false;
    thrown.prefixed("a host function threw: ").check();
    if (status_ != FERRY_OK)
      fail(status_, "a host function returned ", status_name(status_), " (", status_, ")",
           *last_error() == '\0' ? "" : ": ", last_error());
    return true;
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
    argument.add_use(footprint);
  const Command call{nullptr, Route::host, 0,
                     std::make_shared<HostFunction>(function, user, std::move(arguments)), false};
  stream.lane().submit({"host function", {&call, 1}, footprint.uses});
}

} // namespace ferry
