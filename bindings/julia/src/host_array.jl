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

function wrap_with(a::HostArray{T,N}, ctx::Context, flags::UInt32)::FerryArray{T,N} where {T,N}
    lowest, size = span(a)
    buffer = lend(a.storage) do release, user
        make(Buffer, ferry_buffer_wrap, ctx, Ptr{Cvoid}(a.address + lowest), size, flags, release, user)
    end
    buffer.host_id = first(Base.dataids(a.storage))
    FerryArray{T,N}(buffer, -lowest, a.dims, a.strides)
end

# Returns `use(array)`, where that is a FerryArray for the call's own work.
function with_wrap(use::F, a::HostArray, ctx::Context, flags::UInt32=UInt32(0)) where {F}
    wrapped = wrap_with(a, ctx, flags)
    freeing(() -> use(wrapped), wrapped)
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

A `FerryArray` over the memory of a strided host array, which it keeps rooted. Work on that memory is then
ordered on all streams, and with `pinned` its pages are locked for DMA. Call `synchronize` on the result
before you use the host array yourself, and do not resize it.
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
