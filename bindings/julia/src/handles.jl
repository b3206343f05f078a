# Each handle holds one reference. Its finalizer only makes C calls that wait for no work and run no Julia
# code, so it is safe on any thread, in any order, and at exit.

abstract type Handle end

# The bytes that buffers hold and that the collector cannot see. See collection.jl.
const UNSEEN_BYTES = Threads.Atomic{Int}(0)

mutable struct Buffer <: Handle
    @atomic raw::Ptr{ferry_buffer}
    @atomic weight::Int # Its share of UNSEEN_BYTES.
    whole::Union{Buffer,Nothing} # For a view, so that the memory counts for as long as the view holds it.
    host_id::UInt # For a wrap, what Base.dataids gives for the host array; otherwise 0.
    is_written_file::Bool # Whether exit waits for its work. See file.jl.
    # Takes over the caller's reference.
    Buffer(raw::Ptr{ferry_buffer}) = finalizer(release, new(raw, 0, nothing, 0, false))
end

function release(buffer::Buffer)::Nothing
    Threads.atomic_sub!(UNSEEN_BYTES, @atomicswap buffer.weight = 0)
    buffer.whole = nothing
    raw = @atomicswap buffer.raw = Ptr{ferry_buffer}(0)
    buffer.is_written_file && forget_written_file(raw)
    ferry_buffer_release(raw)
end

for (name, raw) in (:Context => :ferry_ctx, :Stream => :ferry_stream, :Event => :ferry_event,
                    :Buffer => :ferry_buffer, :Kernel => :ferry_kernel)
    name === :Buffer || @eval begin
        mutable struct $name <: Handle
            @atomic raw::Ptr{$raw}
            # Takes over the caller's reference.
            $name(raw::Ptr{$raw}) = finalizer(release, new(raw))
        end

        release(handle::$name)::Nothing = $(Symbol(raw, :_release))(@atomicswap handle.raw = Ptr{$raw}(0))
    end
    @eval begin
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
    raw == C_NULL && throw(ArgumentError("this $(nameof(typeof(handle))) has been freed, or was deserialized"))
    raw
end

function part_of(part::Buffer, whole::Buffer)::Buffer
    part.whole = something(whole.whole, whole)
    part
end

view_of(whole::Buffer, offset::Integer, size::Integer, flags::UInt32=UInt32(0))::Buffer =
    part_of(make(Buffer, ferry_buffer_view, whole, offset, size, flags), whole)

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
