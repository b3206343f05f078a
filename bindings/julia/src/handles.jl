# Each handle holds one reference. Its finalizer makes one C call, which waits for no work and runs no Julia
# code, so it is safe on any thread, in any order, and at exit.

abstract type Handle end

for (name, raw) in (:Context => :ferry_ctx, :Stream => :ferry_stream, :Event => :ferry_event,
                    :Buffer => :ferry_buffer, :Kernel => :ferry_kernel)
    @eval begin
        mutable struct $name <: Handle
            @atomic raw::Ptr{$raw}
            # Takes over the caller's reference.
            $name(raw::Ptr{$raw}) = finalizer(release, new(raw))
        end

        release(handle::$name)::Nothing = $(Symbol(raw, :_release))(@atomicswap handle.raw = Ptr{$raw}(0))

        function retained(raw::Ptr{$raw})::$name
            $(Symbol(raw, :_retain))(raw)
            $name(raw)
        end

        make(::Type{$name}, call::F, arguments::Vararg{Any,N}) where {F,N} =
            $name(result_of(Ptr{$raw}, call, arguments...))

        Base.unsafe_convert(::Type{Ptr{$raw}}, handle::$name) = address(handle)
        precompile(release, ($name,))
    end
end

function address(handle::Handle)::Ptr
    raw = @atomic handle.raw
    raw == C_NULL && throw(ArgumentError("this $(nameof(typeof(handle))) has been freed"))
    raw
end

Base.:(==)(a::Handle, b::Handle) = (@atomic a.raw) == (@atomic b.raw)
Base.hash(handle::Handle, seed::UInt) = hash((@atomic handle.raw), seed)
Base.deepcopy_internal(handle::Handle, ::IdDict) = GC.@preserve handle retained(address(handle))
Base.broadcastable(handle::Handle) = Ref(handle)

"""
    context(x)

The `Context` of an array, a stream or a kernel.
"""
context(stream::Stream)::Context = GC.@preserve stream retained(ferry_stream_ctx(stream))
context(buffer::Buffer)::Context = GC.@preserve buffer retained(ferry_buffer_ctx(buffer))
context(kernel::Kernel)::Context = GC.@preserve kernel retained(ferry_kernel_ctx(kernel))
