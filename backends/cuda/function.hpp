// A kernel, in a module of its own.
#pragma once

#include "cuda/session.hpp"

#include <mutex>

namespace ferry::cuda {

class Function final : public driver::Function {
public:
  Function(const Session &session, const driver::Binary &binary);

  /// The session's context is current.
  void launch(CUstream stream, const driver::Grid &grid, std::span<const driver::Argument> arguments);

private:
  struct Unload {
    const Session &session;
    void operator()(CUmodule module) const noexcept {
      session.dispose([&] { session.cu.ModuleUnload(module); });
    }
  };

  void load(const std::string &image);
  void check_loaded(CUresult code, const char *call, const char *log = "") const;
  [[nodiscard]] int attribute(CUfunction_attribute which) const;
  void read_limits();
  void ask_for_signature();
  void launch_unchecked(CUstream stream, const driver::Grid &grid,
                        std::span<const driver::Argument> arguments);
  void enqueue(CUstream stream, const driver::Grid &grid, void **parameters) const;

  const Session &session_;
  std::unique_ptr<CUmod_st, Unload> module_;
  CUfunction function_ = nullptr;

  // For a kernel without a signature.
  std::mutex padding_mutex_;
  std::vector<std::byte> padded_values_;
  std::vector<void *> padded_parameters_;
};

} // namespace ferry::cuda
