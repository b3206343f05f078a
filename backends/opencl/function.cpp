#include "opencl/function.hpp"

#include "common/type_names.hpp"

#include <algorithm>
#include <cstring>

namespace ferry::opencl {
namespace {

using Kind = driver::Parameter::Kind;

driver::Parameter parameter_of(const Session &session, cl_kernel kernel, cl_uint index) {
  cl_kernel_arg_address_qualifier space = 0;
  const cl_int code = session.cl.GetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                                                  sizeof space, &space, nullptr);
  if (code == CL_KERNEL_ARG_INFO_NOT_AVAILABLE)
    return {};
  session.check(code, "clGetKernelArgInfo");
  if (space == CL_KERNEL_ARG_ADDRESS_LOCAL)
    return {Kind::shared};
  const std::string type =
      text_of("clGetKernelArgInfo", session.cl.GetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_NAME);
  if (type == "sampler_t" || (type.starts_with("image") && type.ends_with("_t")))
    fail(FERRY_ERR_UNSUPPORTED, "parameter ", index, " of the kernel is of type ", type,
         ", but only pointers and values can be given");
  const auto [dtype, size, lane] = driver::opencl_type(type);
  std::string name =
      text_of("clGetKernelArgInfo", session.cl.GetKernelArgInfo, kernel, index, CL_KERNEL_ARG_NAME);
  if (space == CL_KERNEL_ARG_ADDRESS_PRIVATE)
    return {Kind::value, size, dtype, false, std::move(name)};
  const auto qualifiers = value_of<cl_kernel_arg_type_qualifier>(
      "clGetKernelArgInfo", session.cl.GetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_QUALIFIER);
  const bool is_const =
      space == CL_KERNEL_ARG_ADDRESS_CONSTANT || (qualifiers & CL_KERNEL_ARG_TYPE_CONST) != 0;
  return {Kind::memory, 0, dtype, is_const, std::move(name), lane};
}

} // namespace

driver::Signature signature_of(const Session &session, cl_kernel kernel) {
  std::vector<driver::Parameter> parameters(
      value_of<cl_uint>("clGetKernelInfo", session.cl.GetKernelInfo, kernel, CL_KERNEL_NUM_ARGS));
  for (cl_uint index = 0; index < parameters.size(); ++index)
    parameters[index] = parameter_of(session, kernel, index);
  return parameters;
}

Function::Function(const Session &session, Owned<cl_program> program, Owned<cl_kernel> kernel,
                   const driver::Signature &known)
    : session_(session), program_(std::move(program)), kernel_(std::move(kernel)) {
  signature = known ? known : signature_of(session, kernel_.get());
  sizes_taken_ = std::vector<std::atomic<size_t>>(signature->size());
  settings_.resize(signature->size());
  find_limits();
}

void Function::find_limits() {
  const Api &cl = session_.cl;
  cl_device_id device = session_.device().id;
  const auto of_kernel = [&]<class Value>(cl_kernel_work_group_info which, Value) {
    return value_of<Value>("clGetKernelWorkGroupInfo", cl.GetKernelWorkGroupInfo, kernel_.get(), device,
                           which);
  };
  const auto of_device = [&]<class Value>(cl_device_info which, Value) {
    return value_of<Value>("clGetDeviceInfo", cl.GetDeviceInfo, device, which);
  };
  const auto narrow = [](size_t count) { return static_cast<uint32_t>(std::min<size_t>(count, INT32_MAX)); };

  limits.block = narrow(of_kernel(CL_KERNEL_WORK_GROUP_SIZE, size_t()));
  const auto sizes = of_device(CL_DEVICE_MAX_WORK_ITEM_SIZES, std::array<size_t, 16>());
  limits.threads = {narrow(sizes[0]), narrow(sizes[1]), narrow(sizes[2])};
  if (const auto only = of_kernel(CL_KERNEL_COMPILE_WORK_GROUP_SIZE, std::array<size_t, 3>()); only[0] != 0) {
    limits.required = {narrow(only[0]), narrow(only[1]), narrow(only[2])};
    limits.block = std::min(limits.block, narrow(only[0] * only[1] * only[2]));
  }
  if (of_device(CL_DEVICE_ADDRESS_BITS, cl_uint()) < 64)
    limits.axis = UINT32_MAX;

  const cl_ulong room = of_device(CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong());
  const cl_ulong used = of_kernel(CL_KERNEL_LOCAL_MEM_SIZE, cl_ulong());
  if (used > room)
    fail(FERRY_ERR_COMPILE, "the kernel has ", used, " bytes of shared memory, but ", session_.info().name,
         " allows ", room);
  const auto is_shared = [](const driver::Parameter &parameter) { return parameter.kind == Kind::shared; };
  if (const auto pointers = std::count_if(signature->begin(), signature->end(), is_shared))
    limits.shared_bytes = (room - used) / static_cast<uint64_t>(pointers);
}

// Only setting a value shows whether the size of a struct or a typedef is right.
bool Function::takes_value(size_t parameter, size_t size) {
  if (sizes_taken_[parameter].load(std::memory_order_relaxed) == size)
    return true;
  const std::vector<std::byte> zeros(size);
  const std::lock_guard lock(mutex_);
  settings_[parameter].size = 0;
  const cl_int code =
      session_.cl.SetKernelArg(kernel_.get(), static_cast<cl_uint>(parameter), size, zeros.data());
  if (code == CL_INVALID_ARG_SIZE || code == CL_INVALID_ARG_VALUE)
    return false;
  session_.check(code, "clSetKernelArg");
  sizes_taken_[parameter] = size;
  return true;
}

// A kernel keeps its arguments, and loops seldom change them all.
inline void Function::set(cl_uint index, size_t size, const void *value, bool lasts) {
  Setting &last = settings_[index];
  const auto same = [&](size_t length) { return std::memcmp(last.bytes.data(), value, length) == 0; };
  if (lasts && last.size == size && (size == sizeof(cl_mem) ? same(sizeof(cl_mem)) : same(size)))
    return;
  last.size = 0;
  session_.check(session_.cl.SetKernelArg(kernel_.get(), index, size, value), "clSetKernelArg of parameter ",
                 index);
  if (lasts && size <= last.bytes.size())
    std::memcpy(last.bytes.data(), value, last.size = size);
}

void Function::set_pointer(cl_uint index, const driver::Address &address) {
  settings_[index].size = 0;
  const PointerCalls &calls = session_.calls_for(address);
  session_.check(calls.set_argument(kernel_.get(), index, pointer_of(address)), calls.set_argument_name,
                 " of parameter ", index);
}

Function::Call::Call(Function &function, std::span<const driver::Argument> arguments, size_t shared_bytes)
    : function_(function), lock_(function.mutex_) {
  if (const uint64_t frees = function.session_.frees; std::exchange(function.frees_seen_, frees) != frees)
    for (Setting &setting : function.settings_)
      setting.size = 0;
  const std::vector<driver::Parameter> &parameters = *function.signature;
  const bool any_offset = std::any_of(arguments.begin(), arguments.end(),
                                      [](const driver::Argument &each) { return each.address.offset != 0; });
  auto argument = arguments.begin();
  for (cl_uint index = 0; index < parameters.size(); ++index) {
    if (parameters[index].kind == Kind::shared) {
      function.set(index, std::max<size_t>(shared_bytes, 1), nullptr, false);
    } else if (const driver::Argument &next = *argument++; next.value) {
      function.set(index, next.size, next.value, true);
    } else if (next.size != 0 && next.address.is_adopted_pointer()) {
      function.set_pointer(index, next.address);
    } else {
      cl_mem object = any_offset && next.size != 0 ? object_for(next, arguments)
                                                   : static_cast<cl_mem>(next.address.handle);
      function.set(index, sizeof(cl_mem), &object, object == next.address.handle);
    }
  }
}

// A buffer must not be written while one of its sub-buffers is in use, nor the other way round. So if one
// argument needs a sub-buffer, all in that buffer get one, and those that start together share it.
cl_mem Function::Call::object_for(const driver::Argument &argument, std::span<const driver::Argument> all) {
  const driver::Address &start = argument.address;
  bool divided = false;
  cl_buffer_region region{start.offset, 0};
  for (const driver::Argument &other : all) {
    if (other.address.handle != start.handle)
      continue;
    divided = divided || other.address.offset != 0;
    if (other.address.offset == start.offset)
      region.size = std::max(region.size, other.size);
  }
  if (!divided)
    return static_cast<cl_mem>(start.handle);
  for (const SubBuffer &made : sub_buffers_)
    if (made.start.handle == start.handle && made.start.offset == start.offset)
      return made.object.get();
  const Session &session = function_.session_;
  cl_int code = CL_SUCCESS;
  Owned<cl_mem> object(session.cl.CreateSubBuffer(static_cast<cl_mem>(start.handle), 0,
                                                  CL_BUFFER_CREATE_TYPE_REGION, &region, &code),
                       session.cl.ReleaseMemObject);
  session.check(code, "clCreateSubBuffer of ", region.size, " bytes at offset ", region.origin);
  sub_buffers_.push_back({start, std::move(object)});
  return sub_buffers_.back().object.get();
}

} // namespace ferry::opencl
