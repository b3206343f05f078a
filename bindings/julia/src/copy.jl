# Copies and fills.

const DTYPES = [Bool => FERRY_BOOL, Int8 => FERRY_I8, Int16 => FERRY_I16, Int32 => FERRY_I32, Int64 => FERRY_I64,
                UInt8 => FERRY_U8, UInt16 => FERRY_U16, UInt32 => FERRY_U32, UInt64 => FERRY_U64,
                Float16 => FERRY_F16, Float32 => FERRY_F32, Float64 => FERRY_F64, ComplexF32 => FERRY_C64,
                ComplexF64 => FERRY_C128, Float8E4M3FN => FERRY_F8_E4M3FN, Float8E5M2 => FERRY_F8_E5M2,
                Float8E4M3FNUZ => FERRY_F8_E4M3FNUZ, Float8E5M2FNUZ => FERRY_F8_E5M2FNUZ]
isdefined(Core, :BFloat16) && push!(DTYPES, Core.BFloat16 => FERRY_BF16)

dtype(::Type) = nothing
for (T, code) in DTYPES
    @eval dtype(::Type{$T}) = $code
end

# Whether the library is to convert: Julia does where it could throw an InexactError, unless `unchecked`.
function library_converts(D::Type, S::Type, unchecked::Bool)::Bool
    D === S && return true
    (dtype(D) === nothing || dtype(S) === nothing) && return false
    unchecked || D <: Complex || (D <: AbstractFloat && S <: Real) ||
        (D <: Integer && S <: Integer && typemin(D) <= typemin(S) && typemax(S) <= typemax(D))
end

# The type, shape and strides in C, whose last axis is Julia's first. Other types get an axis of bytes.
function c_layout(a::FerryArray{T})::Tuple{UInt32,Vector{Int64},Vector{Int64}} where {T}
    shape, strides = Int64[reverse(a.dims)...], Int64[reverse(a.strides)...] * element_size(T)
    dtype(T) === nothing ? (FERRY_U8, push!(shape, element_size(T)), push!(strides, 1)) : (dtype(T), shape, strides)
end

# Checks the status that `queue` gives for the two as the library's arrays.
function with_descriptors(queue::F, dst::FerryArray, src::FerryArray)::Nothing where {F}
    to, from = c_layout(dst), c_layout(src)
    describe(a, (type, shape, strides)) =
        Ref(ferry_array(address(a.buffer), a.offset, type, length(shape), pointer(shape), pointer(strides), 0))
    reclaiming() do
        GC.@preserve dst src to from check(queue(describe(dst, to), describe(src, from)))
    end
end

with_descriptors(queue::F, dst::FerryArray, src::HostArray) where {F} =
    with_wrap(wrapped -> with_descriptors(queue, dst, wrapped), src, context(dst), FERRY_BUFFER_READ_ONLY)

with_descriptors(queue::F, dst::HostArray, src::FerryArray) where {F} =
    with_wrap(wrapped -> with_descriptors(queue, wrapped, src), dst, context(src))

queue_strided(dst, src, stream::Stream)::Nothing =
    with_descriptors((to, from) -> ferry_array_copy_async(to, from, stream), dst, src)

# Contiguous copies of one type. The blocking calls come when there is nothing left for them to wait for.
copy_flat(dst::FerryArray, src::FerryArray, stream::Stream)::Nothing = reclaiming() do
    check(ferry_buffer_copy_async(dst.buffer, dst.offset, src.buffer, src.offset, sizeof(src), stream))
end

copy_flat(dst::FerryArray, src::HostArray, stream::Stream)::Nothing = lending((src,), stream) do
    check(ferry_buffer_write_async(dst.buffer, dst.offset, src.address, sizeof(dst), stream))
end

copy_flat(dst::HostArray, src::FerryArray, stream::Stream)::Nothing = lending((dst,), stream) do
    check(ferry_buffer_read_async(dst.address, src.buffer, src.offset, sizeof(src), stream))
end

function copy_flat(dst::FerryArray, src::FerryArray, ::Nothing)::Nothing
    await(dst, Out), await(src, In)
    check(ferry_buffer_copy(dst.buffer, dst.offset, src.buffer, src.offset, sizeof(src)))
end

function copy_flat(dst::FerryArray, src::HostArray, ::Nothing)::Nothing
    await(dst, Out), await(src, FERRY_IN, dst.buffer)
    GC.@preserve src check(ferry_buffer_write(dst.buffer, dst.offset, src.address, sizeof(dst)))
end

function copy_flat(dst::HostArray, src::FerryArray, ::Nothing)::Nothing
    await(dst, FERRY_OUT, src.buffer), await(src, In)
    GC.@preserve dst check(ferry_buffer_read(dst.address, src.buffer, src.offset, sizeof(src)))
end

# Copies all of `src` to the first elements of `dst`, whatever their shapes.
function copy_located(dst, src, stream::MaybeStream)::Nothing
    if dst.dims != src.dims && iscontiguous(dst)
        return copy_located(with_shape(dst, src.dims), src, stream)
    elseif eltype(dst) === eltype(src) && iscontiguous(dst) && iscontiguous(src)
        try
            return copy_flat(dst, src, stream)
        catch failure
            # A read-only wrap, even one that is garbage, guards a host array against raw pointers. But the array
            # itself may be written, so that goes through a wrap of its own.
            dst isa HostArray && has_status(failure, FERRY_ERR_READ_ONLY) || rethrow()
        end
    end
    on_stream(dst isa FerryArray ? dst : src, stream) do on
        dst.dims == src.dims && return queue_strided(dst, src, on)
        middle = FerryArray{eltype(dst)}(undef, dst.dims; stream=on)
        freeing(middle) do
            prod(src.dims) < length(middle) && queue_strided(middle, dst, on)
            queue_strided(with_shape(middle, src.dims), src, on)
            queue_strided(dst, middle, on)
        end
    end
end

function copy_any!(dst::AbstractArray{D}, src::AbstractArray{S}; stream::MaybeStream=nothing,
                   unchecked::Bool=false) where {D,S}
    isempty(src) && return dst
    length(src) <= length(dst) || throw(BoundsError(dst, 1:length(src)))
    to, from = locate(dst), locate(src)
    if to !== nothing && from !== nothing && library_converts(D, S, unchecked)
        copy_located(to, from, stream)
        return dst
    end
    library_converts(D, S, unchecked) && copy_indexed(dst, src, stream) && return dst
    # Julia has to touch the host's side now, and earlier work may be using that.
    from isa HostArray && check(await(from, FERRY_IN))
    to isa HostArray && check(await(to, FERRY_OUT))
    # Where the memory cannot be located, that is at least the work on the stream.
    is_hidden = (from === nothing && !(src isa AbstractRange)) || to === nothing
    stream !== nothing && is_hidden && synchronize(stream)
    values = on_host(src)
    is_on_device(dst) || return copyto!(dst, values)
    converted = values isa Array{D} && values !== src ? values : copyto!(Array{D}(undef, size(src)), values)
    upload!(length(src) == length(dst) ? dst : view(dst, 1:length(src)), converted, stream)
    dst
end

const Viewed = Union{FerryArray,SubArray{<:Any,<:Any,<:FerryArray}}

"""
    copyto!(dst, src; stream, unchecked=false)

Base's `copyto!`, where either side is a `FerryArray` of any context, or a view of one. With a `stream` it is only
queued: host arrays stay rooted, and your own code must leave them alone until the stream has got past the copy.
A view may have a list of indices on one axis, which is the same axis if both sides have one.

A conversion that could throw an `InexactError` is made by Julia, on the host, after waiting. With `unchecked`
the library makes it instead: integers wrap around, and floats round towards zero and saturate.
"""
Base.copyto!(dst::Viewed, src::Viewed; options...) = copy_any!(dst, src; options...)
Base.copyto!(dst::Viewed, src::AbstractArray; options...) = copy_any!(dst, src; options...)
Base.copyto!(dst::AbstractArray, src::Viewed; options...) = copy_any!(dst, src; options...)
# Base has these two for any source.
Base.copyto!(dst::PermutedDimsArray, src::Viewed; options...) = copy_any!(dst, src; options...)
Base.copyto!(dst::PermutedDimsArray{T,N}, src::Union{FerryArray{T,N},SubArray{T,N,<:FerryArray}};
             options...) where {T,N} = copy_any!(dst, src; options...)

# Where Base's copyto! ends up for its own wrappers. Methods of copyto! itself would clash with Base's.
Base.copyto_unaliased!(::IndexStyle, dst::Wrapped, ::IndexStyle, src::AbstractArray) = copy_any!(dst, src)
# LinearAlgebra has a method for these.
const WrappedMatrix = typeintersect(Wrapped, AbstractMatrix)
Base.copyto_unaliased!(::IndexStyle, dst::WrappedMatrix, ::IndexCartesian, src::AdjOrTransAbsMat) =
    copy_any!(dst, src)

for (Dst, Src) in ((OnDevice, OnDevice), (OnDevice, AbstractArray), (AbstractArray, OnDevice))
    @eval function Base.copyto!(dst::$Dst, to::Integer, src::$Src, from::Integer, count::Integer; options...)
        count < 0 && throw(ArgumentError("cannot copy $count elements"))
        count > 0 && copy_any!(view(dst, to:to+count-1), view(src, from:from+count-1); options...)
        dst
    end
end

for (Dst, Src) in ((FerryArray, FerryArray), (FerryArray, AbstractArray), (AbstractArray, FerryArray))
    @eval function Base.copyto!(dst::$Dst{<:Any,N}, to::CartesianIndices{N}, src::$Src{<:Any,N},
                                from::CartesianIndices{N}; options...) where {N}
        isempty(to) && return dst
        size(to) == size(from) ||
            throw(ArgumentError("source and destination must have same size (got $(size(from)) and $(size(to)))"))
        copy_any!(view(dst, to.indices...), view(src, from.indices...); options...)
        dst
    end
end

Base.Array{T,N}(a::FerryArray{<:Any,N}) where {T,N} = copyto!(Array{T,N}(undef, size(a)), a)
Base.copy(a::FerryArray) = transfer(a, context(a))

"""
    transfer(a, ctx; stream, share=false)

A copy of `a` in `ctx`. `stream` is of either context. With `share`, a contiguous array that is there already
is not copied, unless it is in a file.
"""
function transfer(a::FerryArray{T}, ctx::Context; stream::MaybeStream=nothing, share::Bool=false)::FerryArray where {T}
    iscontiguous(a) || return copyto!(FerryArray{T}(undef, a.dims; context=ctx), a; stream)
    flags = flag(share, FERRY_TRANSFER_MAY_SHARE)
    buffer = on_stream(ctx, stream) do on
        queue() = make(Buffer, ferry_buffer_transfer, ctx, a.buffer, a.offset, sizeof(a), flags, on)
        share && ctx == context(a) && !isinfile(a) ? part_of(queue(), a.buffer) : counting(queue, sizeof(a))
    end
    dense(T, buffer, 0, a.dims)
end

"""
    fill!(a::FerryArray, value; stream)
"""
function Base.fill!(a::FerryArray{T,N}, value; stream::MaybeStream=nothing) where {T,N}
    pattern = T[value]
    on_stream(a, stream) do on
        if iscontiguous(a) && element_size(T) in (1, 2, 4, 8, 16)
            check(ferry_buffer_fill_async(a.buffer, a.offset, sizeof(a), pattern, element_size(T), on))
        else
            queue_strided(a, with_shape(locate(pattern), ()), on)
        end
    end
    a
end

"""
    copy_batch!([dst1 => src1, dst2 => src2, ...]; stream)

Many copies as one operation, each between contiguous arrays of one type and length. All sources share a
context, and so do all destinations.
"""
function copy_batch!(pairs::AbstractVector{<:Pair}; stream::MaybeStream=nothing)::Nothing
    isempty(pairs) && return
    kept = collect(pairs)
    copies = map(kept) do (dst, src)
        dst isa FerryArray && src isa FerryArray{eltype(dst)} ||
            throw(ArgumentError("a batch needs FerryArrays of one type, not $(typeof(dst)) => $(typeof(src))"))
        length(dst) == length(src) ||
            throw(DimensionMismatch("a batch cannot copy $(length(src)) elements to $(length(dst))"))
        foreach(a -> require_contiguous(a, "an array in a batch"), (dst, src))
        ferry_copy(address(dst.buffer), dst.offset, address(src.buffer), src.offset, sizeof(src))
    end
    GC.@preserve kept on_stream(kept[1].first, stream) do on
        reclaiming(() -> check(ferry_buffer_copy_batch_async(copies, length(copies), on)))
    end
end

"Names the way that a copy travels, such as `\"peer\"`, `\"dma\"` or `\"staged\"`."
route(dst::FerryArray, src::FerryArray)::String =
    unsafe_string(result_of(Ptr{Cchar}, ferry_buffer_route, dst.buffer, src.buffer))
