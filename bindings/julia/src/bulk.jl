# Base's operations on whole arrays, with one copy for each array where Base would make one for each element.
# A result is complete before any of it is stored, so the arrays may overlap.

# Base passes each operand of a broadcast through this before its loop, whatever the destination.
Broadcast.preprocess(_, a::OnDevice) = Broadcast.preprocess(nothing, download(a))

function Base.copyto!(dst::OnDevice, call::Broadcast.Broadcasted{Nothing})
    axes(dst) == axes(call) ||
        throw(DimensionMismatch("destination axes $(axes(dst)) are not compatible with source axes $(axes(call))"))
    isempty(dst) && return dst
    if call.f === identity && call.args isa Tuple{AbstractArray}
        src, to = only(call.args), locate(dst)
        length(src) == length(dst) && return copy_any!(dst, src)
        to === nothing || return (repeat_into(to, src); dst)
    end
    upload!(dst, copyto!(Array{eltype(dst)}(undef, size(dst)), call))
end

# Only the source's own elements travel: the library repeats them.
function repeat_into(dst::FerryArray{D}, src::AbstractArray{S})::Nothing where {D,S}
    from = library_converts(D, S, false) ? locate(src) : nothing
    place = from === nothing ? locate(copyto!(Array{D}(undef, size(src)), on_host(src))) : from
    on_stream(on -> queue_strided(dst, place, on), dst, nothing)
end

Base.write(io::IO, a::OnDevice) = write(io, download(a))
Base.read!(io::IO, a::OnDevice) = upload!(a, read!(io, Array{eltype(a)}(undef, size(a))))

Base.collect(a::OnDevice) = download(a)
Base.permutedims!(dst::FerryArray, src::FerryArray, order) = permute_into(dst, src, order)
Base.permutedims!(dst::Array, src::FerryArray, order) = permute_into(dst, src, order)
Base.permutedims!(dst::FerryArray, src::Array, order) = permute_into(dst, src, order)

function permute_into(dst::AbstractArray, src::AbstractArray, order)
    arranged = PermutedDimsArray(src, order)
    size(dst) == size(arranged) || throw(DimensionMismatch("cannot copy $(size(arranged)) elements to $(size(dst))"))
    copy_any!(dst, arranged)
end

function reversed(a::FerryArray{T,N}, dims)::FerryArray{T,N} where {T,N}
    chosen = dims isa Colon ? (1:N) : dims
    all(in(1:N), chosen) && allunique(chosen) || throw(ArgumentError("invalid dimensions $dims in reverse"))
    view(a, ntuple(axis -> axis in chosen ? (size(a, axis):-1:1) : (1:1:size(a, axis)), Val(N))...)
end

for Shape in (FerryArray, FerryArray{T,1} where {T}) # Base has methods of its own for vectors.
    @eval Base.reverse(a::$Shape; dims=:) = copy(reversed(a, dims))
    @eval Base.reverse!(a::$Shape; dims=:) = copy_any!(a, reversed(a, dims))
end

# Returns `reduce(elements; dims)`, which is where `similar(a)` would be unless it is one value.
function reduced(reduce::F, a::AbstractArray; dims=:, options...) where {F}
    result = reduce(download(a); dims, options...)
    dims isa Colon ? result : like(a, result)
end

Base.mapreduce(f, op, a::OnDevice; options...) =
    reduced((host; given...) -> mapreduce(f, op, host; given...), a; options...)

for name in (:any, :all) # These do not go through mapreduce.
    @eval Base.$name(a::OnDevice; dims=:) = reduced($name, a; dims)
    @eval Base.$name(f::Function, a::OnDevice; dims=:) = reduced((host; dims) -> $name(f, host; dims), a; dims)
end

# LinearAlgebra has methods of map for the other wrappers.
const Mapped = Union{FerryArray,typeintersect(Wrapped, Union{SubArray,Base.ReshapedArray})}

Base.map(f, a::Mapped) = like(a, map(f, download(a)))
Base.map(f, a::Mapped, b::AbstractArray, more::AbstractArray...) = map(f, download(a), map(on_host, (b, more...))...)
Base.map(f, a::Array, b::Mapped, more::AbstractArray...) = map(f, a, download(b), map(on_host, more)...)

# Base has methods for one source, for two, and for more.
Base.map!(f, dst::FerryArray, src::AbstractArray) = map_into(f, dst, src)
Base.map!(f, dst::FerryArray, one::AbstractArray, other::AbstractArray) = map_into(f, dst, one, other)
Base.map!(f, dst::FerryArray, one::AbstractArray, more::AbstractArray...) = map_into(f, dst, one, more...)
Base.map!(f, dst::Array, src::FerryArray) = map!(f, dst, Array(src))

function map_into(f, dst::FerryArray{T}, sources::AbstractArray...) where {T}
    count = minimum(length, (dst, sources...))
    leading(src) = count == length(src) ? src : view(src, firstindex(src):firstindex(src)+count-1)
    copy_any!(dst, map!(f, Vector{T}(undef, count), map(src -> vec(on_host(leading(src))), sources)...))
end

# A result where `similar(a)` would be.
like(a::AbstractArray, result::AbstractArray{T}) where {T} =
    isbitstype(T) ? FerryArray(result; context=context(innermost(a))) : result

for (A, B) in ((FerryArray, FerryArray), (FerryArray, Array), (Array, FerryArray)), test in (:(==), :isequal)
    @eval Base.$test(a::$A, b::$B) = size(a) == size(b) && $test(on_host(a), on_host(b))
end

for Wrapper in WRAPPERS
    @eval Base.fill!(a::$Wrapper, value) = upload!(a, fill!(Array{eltype(a)}(undef, size(a)), value))
end
