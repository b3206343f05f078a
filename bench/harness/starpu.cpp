// StarPU as an entrant: one OpenCL worker, and asynchronous tasks that it orders by their data.
#include "harness/kernel_sources.hpp"
#include "harness/peers.hpp"

#include <starpu.h>

#include <array>
#include <cstring>
#include <deque>
#include <utility>

namespace cli::bench {
namespace {

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define FUNCTION(name) decltype(&::name) name = (decltype(&::name))vendor_symbol(FERRY_PEER_STARPU, #name)

struct Api {
  FUNCTION(starpu_conf_init);
  FUNCTION(starpu_init);
  FUNCTION(starpu_shutdown);
  FUNCTION(starpu_pause);
  FUNCTION(starpu_resume);
  FUNCTION(starpu_vector_data_register);
  FUNCTION(starpu_data_unregister);
  FUNCTION(starpu_data_acquire);
  FUNCTION(starpu_data_release);
  FUNCTION(starpu_vector_get_local_ptr);
  FUNCTION(starpu_task_create);
  FUNCTION(starpu_task_submit);
  FUNCTION(starpu_task_wait_for_all);
  FUNCTION(starpu_opencl_get_current_queue);
  FUNCTION(starpu_opencl_load_opencl_from_string);
  FUNCTION(starpu_opencl_unload_opencl);
  FUNCTION(starpu_opencl_load_kernel);
  FUNCTION(starpu_opencl_release_kernel);
  FUNCTION(clEnqueueCopyBuffer);
  FUNCTION(clSetKernelArg);
  FUNCTION(clEnqueueNDRangeKernel);
};

void check(int code, const char *call) {
  if (code != 0)
    throw std::runtime_error(std::string(call) + " failed with " + std::to_string(code));
}

class Starpu final : public RawDevice {
public:
  Starpu() {
    starpu_conf settings;
    check(api_.starpu_conf_init(&settings), "starpu_conf_init");
    settings.ncpus = settings.ncuda = 0;
    settings.nopencl = 1;
    check(api_.starpu_init(&settings), "starpu_init");
  }

  ~Starpu() override {
    wake();
    for (starpu_data_handle_t data : handles_)
      api_.starpu_data_unregister(data);
    if (kernel_) {
      api_.starpu_opencl_release_kernel(kernel_);
      api_.starpu_opencl_unload_opencl(&program_);
    }
    api_.starpu_shutdown();
  }

  Traits traits() const override { return {"StarPU", "acquire", "acquire", "a task", true, false}; }

  Memory allocate(size_t size) override {
    const auto home = reinterpret_cast<uintptr_t>(homes_.emplace_back(size).data());
    api_.starpu_vector_data_register(&handles_.emplace_back(), STARPU_MAIN_RAM, home, size, 1);
    return reinterpret_cast<Memory>(handles_.back());
  }

  void write(Memory dst, size_t offset, std::span<const uint8_t> src) override {
    at_home(dst, STARPU_RW, [&](uint8_t *home) { std::memcpy(home + offset, src.data(), src.size()); });
  }

  void read(std::span<uint8_t> dst, Memory src, size_t offset) override {
    at_home(src, STARPU_R, [&](uint8_t *home) { std::memcpy(dst.data(), home + offset, dst.size()); });
  }

  void copy_async(Memory dst, size_t dst_offset, Memory src, size_t src_offset, size_t size) override {
    submit(copy_, {dst, src}, {this, dst_offset, src_offset, size});
  }

  void finish() override {
    wake();
    check(api_.starpu_task_wait_for_all(), "starpu_task_wait_for_all");
    jobs_.clear();
    api_.starpu_pause(); // Or its worker would spin through the others' turns.
    paused_ = true;
  }

  void load_kernels() override {
    cl_command_queue queue = nullptr;
    check(api_.starpu_opencl_load_opencl_from_string(kernels_opencl, &program_, nullptr),
          "starpu_opencl_load_opencl_from_string");
    check(api_.starpu_opencl_load_kernel(&kernel_, &queue, &program_, "accumulate", 0),
          "starpu_opencl_load_kernel");
  }

  void accumulate(Memory total, Memory a, Memory b, uint32_t threads) override {
    submit(accumulate_, {total, a, b}, {this, 0, 0, threads});
  }

private:
  struct Job {
    const Starpu *self;
    size_t dst_offset, src_offset, size;
  };

  static starpu_data_handle_t handle(Memory memory) { return reinterpret_cast<starpu_data_handle_t>(memory); }
  static cl_mem object(void *vector) {
    return reinterpret_cast<cl_mem>(STARPU_VECTOR_GET_DEV_HANDLE(vector));
  }

  // A call that fails in one of these two shows as wrong bytes.
  static void run_copy(void **vectors, void *argument) {
    const auto &[self, dst_offset, src_offset, size] = *static_cast<const Job *>(argument);
    self->api_.clEnqueueCopyBuffer(self->queue(), object(vectors[1]), object(vectors[0]), src_offset,
                                   dst_offset, size, 0, nullptr, nullptr);
  }

  static void run_accumulate(void **vectors, void *argument) {
    const Job &job = *static_cast<const Job *>(argument);
    for (cl_uint index = 0; index < 3; ++index) {
      cl_mem memory = object(vectors[index]);
      job.self->api_.clSetKernelArg(job.self->kernel_, index, sizeof(cl_mem), &memory);
    }
    job.self->api_.clEnqueueNDRangeKernel(job.self->queue(), job.self->kernel_, 1, nullptr, &job.size,
                                          &job.size, 0, nullptr, nullptr);
  }

  /// It changes its first vector, and reads the others.
  static starpu_codelet codelet(starpu_opencl_func_t function, int vectors) {
    starpu_codelet made{};
    made.opencl_funcs[0] = function;
    made.opencl_flags[0] = STARPU_OPENCL_ASYNC;
    made.nbuffers = vectors;
    for (int index = 0; index < vectors; ++index)
      made.modes[index] = index == 0 ? STARPU_RW : STARPU_R;
    return made;
  }

  cl_command_queue queue() const {
    cl_command_queue current = nullptr;
    api_.starpu_opencl_get_current_queue(&current);
    return current;
  }

  void wake() {
    if (std::exchange(paused_, false))
      api_.starpu_resume();
  }

  void at_home(Memory memory, starpu_data_access_mode mode, const auto &use) {
    wake();
    check(api_.starpu_data_acquire(handle(memory), mode), "starpu_data_acquire");
    use(reinterpret_cast<uint8_t *>(api_.starpu_vector_get_local_ptr(handle(memory))));
    api_.starpu_data_release(handle(memory));
    finish();
  }

  void submit(starpu_codelet &code, std::array<Memory, 3> vectors, const Job &job) {
    wake();
    starpu_task *task = api_.starpu_task_create();
    task->cl = &code;
    task->cl_arg = &jobs_.emplace_back(job);
    for (int index = 0; index < code.nbuffers; ++index)
      task->handles[index] = handle(vectors[index]);
    check(api_.starpu_task_submit(task), "starpu_task_submit");
  }

  const Api api_;
  starpu_codelet copy_ = codelet(run_copy, 2), accumulate_ = codelet(run_accumulate, 3);
  std::deque<std::vector<uint8_t>> homes_;
  std::vector<starpu_data_handle_t> handles_;
  std::deque<Job> jobs_;
  starpu_opencl_program program_{};
  cl_kernel kernel_ = nullptr;
  bool paused_ = false;
};

} // namespace

std::unique_ptr<RawDevice> open_starpu(const Device &device) {
  if (!is_first_of(device, "opencl"))
    throw Unsupported();
  return std::make_unique<Starpu>();
}

} // namespace cli::bench
