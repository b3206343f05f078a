# Julia's own arrays, as the library sees them.

struct HostArray{T,N}
    storage::Any # What must stay rooted.
    address::Ptr{T}
    dims::Dims{N}
    strides::Dims{N}
end

Base.eltype(::HostArray{T}) where {T} = T
with_shape(a::HostArray, dims::Dims) = HostArray(a.storage, a.address, dims, dense_strides(dims))

# Where an array's elements are, or `nothing` if only Julia can tell.
locate(a::FerryArray) = a
locate(::AbstractArray) = nothing

function locate(a::Storage)
    isbitstype(eltype(a)) || return nothing
    # An Array that grows leaves its Memory behind.
    HostArray(hasfield(typeof(a), :ref) ? a.ref.mem : a, pointer(a), size(a), dense_strides(size(a)))
end

function locate(a::Union{SubArray,Base.ReshapedArray,Base.ReinterpretArray})
    whole = locate(parent(a))
    if whole isa FerryArray && !(a isa SubArray) && iscontiguous(whole)
        return dense(eltype(a), whole.buffer, whole.offset, size(a))
    end
    whole isa HostArray && a isa StridedArray ? HostArray(whole.storage, pointer(a), size(a), strides(a)) : nothing
end

function locate(a::Union{PermutedDimsArray,Transpose{<:Number},Adjoint{<:Real}})
    whole = locate(parent(a))
    whole isa FerryArray && return permuted(ndims(whole) < ndims(a) ? view(whole, :, 1:1) : whole, order_of(a))
    whole isa HostArray ? HostArray(whole.storage, whole.address, size(a), strides(a)) : nothing
end

order_of(::PermutedDimsArray{T,N,order}) where {T,N,order} = order
order_of(::Union{Transpose,Adjoint}) = (2, 1)

function located(a::AbstractArray, role::String)
    place = locate(a)
    place === nothing && throw(ArgumentError("$role must be a strided array of a bits type, not a $(typeof(a))"))
    place
end

function wrap_span(a::HostArray, ctx, flags::UInt32=UInt32(0), on_release=C_NULL, user=C_NULL)::Buffer
    lowest, size = span(a)
    make(Buffer, ferry_buffer_wrap, ctx, Ptr{Cvoid}(a.address + lowest), size, flags, on_release, user)
end

# It needs none of the caller's contexts, which may be lost, or may have to close.
function wrap_on_host(a::HostArray)::Buffer
    host = make(Context, ferry_ctx_make, "host", 0)
    try
        wrap_span(a, host)
    finally
        release(host)
    end
end

function array_over(buffer::Buffer, a::HostArray{T,N})::FerryArray{T,N} where {T,N}
    buffer.host_id = first(Base.dataids(a.storage))
    FerryArray{T,N}(buffer, -first(span(a)), a.dims, a.strides)
end

function wrap_with(a::HostArray, ctx::Context, flags::UInt32)::FerryArray
    wrap_it(on_release, user) = wrap_span(a, ctx, flags, on_release, user)
    array_over(lend(wrap_it, a.storage; alias=() -> wrap_span(a, ctx), reopen=() -> wrap_on_host(a)), a)
end

# Returns `queue()`, and roots the host arrays until the work on them so far has finished and left no poison.
function lending(queue::F, arrays, ctx) where {F}
    sweep_loans(only_if_due=true)
    disable_sigint() do
        try
            reenable_sigint(queue)
        finally
            for a in arrays
                event = try
                    watch(() -> wrap_span(a, ctx))
                catch failure
                    failure isa FerryError || rethrow()
                    nothing
                end
                add_loan(Loan(a.storage, event, () -> wrap_on_host(a), nothing))
            end
        end
    end
end

lending(queue::F, arrays, stream::Stream) where {F} =
    GC.@preserve stream lending(queue, arrays, ferry_stream_ctx(stream))

# Returns `use(array)`, where that is a FerryArray for the call's own work.
with_wrap(use::F, a::HostArray, ctx::Context, flags::UInt32=UInt32(0)) where {F} = lending((a,), ctx) do
    wrapped = array_over(wrap_span(a, ctx, flags), a)
    freeing(() -> use(wrapped), wrapped)
end

# Waits, and lets other tasks run, until that access need not wait. Gives the status of what it would read.
# With a buffer `near`, its context is used, which saves opening the host's.
function await(a::HostArray, access::UInt32, near::Union{Buffer,Nothing}=nothing)::Int32
    has_loans() || return FERRY_OK
    open() = near === nothing ? wrap_on_host(a) : wrap_span(a, ferry_buffer_ctx(near))
    GC.@preserve a near await_and_release(watch(open, access))
end

function freeing(use::F, temporary::FerryArray) where {F}
    try
        use()
    finally
        unsafe_free!(temporary)
    end
end

"""
    wrap(host_array; context=Context(), pinned=false, readonly=false)

A `FerryArray` over the memory of a strided host array, which it keeps rooted. With `pinned` its pages are
locked for DMA. Call `synchronize` on the result before you use the host array yourself, and do not resize it.
"""
function wrap(a::AbstractArray; context::Context=Context(), pinned::Bool=false, readonly::Bool=false)::FerryArray
    a isa OnDevice && throw(ArgumentError("this is a FerryArray already; use transfer"))
    flags = flag(pinned, FERRY_BUFFER_PINNED) | flag(readonly, FERRY_BUFFER_READ_ONLY)
    place = located(a, "an array to wrap")
    collect_if_due(last(span(place)))
    wrapped = reclaiming(() -> wrap_with(place, context, flags))
    weighed(wrapped.buffer, 0)
    wrapped
end
