# Other libraries' objects: adopting theirs, handing out ours, and ordering their work with ours. Each
# `handle` is a pointer or an integer. An `owner` stays rooted until the library is done with its object.

c_handle(handle::Union{Ptr,Integer})::Ptr{Cvoid} = Ptr{Cvoid}(UInt(handle))

"The context for a `CUcontext`."
adopt_cuda(handle; owner=nothing)::Context =
    lend((release, user) -> open_context(ferry_ctx_adopt_cuda, c_handle(handle), release, user), owner)

"The shared context of the device whose `hsa_agent_t` has that handle."
adopt_hsa(handle)::Context = open_context(ferry_ctx_adopt_hsa, UInt64(UInt(handle)))

"The context for a `cl_context`, and one of its devices if it has several."
adopt_opencl(handle, device=C_NULL)::Context = open_context(ferry_ctx_adopt_opencl, c_handle(handle), c_handle(device))

"The context in which CUDA memory was allocated."
context_of_cuda_pointer(handle)::Context = open_context(ferry_ctx_of_cuda_pointer, c_handle(handle))

"Whether it is a CUDA device's primary context, which CUDA.jl and the CUDA runtime use."
is_cuda_primary(ctx::Context)::Bool = ferry_ctx_is_cuda_primary(ctx) != 0

"A stream for a `CUstream` or an in-order `cl_command_queue`."
adopt_stream(ctx::Context, handle; owner=nothing)::Stream =
    lend((release, user) -> make(Stream, ferry_stream_adopt, ctx, c_handle(handle), release, user), owner)

"An array at a `CUdeviceptr` or an HSA pointer, or in a `cl_mem`; with `usm`, at a USM or SVM pointer."
function adopt_array(::Type{T}, ctx::Context, handle, dims::Dims; owner=nothing, readonly::Bool=false,
                     usm::Bool=false)::FerryArray where {T}
    size, flags = bytes_for(T, dims), flag(readonly, FERRY_BUFFER_READ_ONLY) | flag(usm, FERRY_BUFFER_USM)
    adopt_with(on_release, user, flags=flags) =
        make(Buffer, ferry_buffer_adopt, ctx, c_handle(handle), size, flags, on_release, user)
    adopt() = lend(adopt_with, owner; alias=() -> adopt_with(C_NULL, C_NULL, flags & FERRY_BUFFER_USM))
    dense(T, owner === nothing ? adopt() : counting(adopt, size), 0, dims)
end

"""
    native(ctx), native(stream), native(array)

The vendor's handle, borrowed. For an array it is a pair: the pointer or `cl_mem`, and how many bytes into that
the first element is, which is 0 for a pointer.
"""
native(ctx::Context)::Ptr{Cvoid} = result_of(Ptr{Cvoid}, ferry_ctx_native, ctx)
native(stream::Stream)::Ptr{Cvoid} = result_of(Ptr{Cvoid}, ferry_stream_native, stream)

function native(a::FerryArray)::Tuple{Ptr{Cvoid},Int}
    rest = view_of(a.buffer, a.offset, ferry_buffer_size(a.buffer) - a.offset)
    handle, offset = Ref{Ptr{Cvoid}}(), Ref{Csize_t}()
    try
        check(ferry_buffer_native(rest, handle, offset))
    finally
        release(rest)
    end
    handle[], offset[]
end

"Keeps the pool from reusing an array's memory, for a library whose work on it cannot be bracketed."
bypass_pool!(a::FerryArray)::Nothing = check(ferry_buffer_bypass_pool(a.buffer))

"""
    bracket(f, stream, arrays...)

Returns `f()`, whose work on `native(stream)` is ordered like a kernel with those arguments. If it throws, its
outputs are poisoned. Until it returns, no task of this thread can wait for the library, so it should not yield.
On CUDA, the stream's context is current meanwhile.
"""
function bracket(f, stream::Stream, arrays...)
    args = buffer_arguments(arrays)
    if has_host_calls() # The call below would wait for them without yielding.
        drain(stream)
        foreach(argument -> await(argument.array, typeof(argument)), map(declared, arrays))
    end
    on_this_thread() do # A bracket belongs to its thread.
        GC.@preserve arrays disable_sigint() do
            check(ferry_stream_begin_native(stream, args, length(args)))
            result = try
                f()
            catch thrown
                ferry_stream_end_native(stream, status_of(thrown))
                rethrow()
            end
            check(ferry_stream_end_native(stream, FERRY_OK))
            result
        end
    end
end
