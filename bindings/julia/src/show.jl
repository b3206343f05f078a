# Showing an array, for which only the elements that could be printed are copied.

# Has the size of `whole`, and holds the first and last `kept` positions along each axis.
struct Excerpt{T,N,A<:AbstractArray{T,N}} <: AbstractArray{T,N}
    whole::A
    kept::Dims{N}
    corners::Array{T,N}
end

# `rows` and `columns` are the most that Base prints at either end. Of further axes it prints 3, or all of up to 10.
function Excerpt(a::AbstractArray{T,N}, rows::Int, columns::Int) where {T,N}
    kept = ntuple(axis -> axis == 1 ? rows : axis == 2 ? columns : size(a, axis) <= 10 ? 5 : 3, Val(N))
    ends = map((count, most) -> count <= 2most ? (1:count) : [1:most; count-most+1:count], size(a), kept)
    Excerpt{T,N,typeof(a)}(a, kept, download(view(a, ends...)))
end

Base.size(a::Excerpt) = size(a.whole)

function Base.getindex(a::Excerpt{T,N}, at::Vararg{Int,N}) where {T,N}
    skipped = size(a) .- size(a.corners)
    any(a.kept .< at .<= a.kept .+ skipped) && return a.whole[at...] # Should some version of Base print more.
    a.corners[map((index, most, gap) -> index > most ? index - gap : index, at, a.kept, skipped)...]
end

is_limited(io::IO, a::AbstractArray)::Bool = get(io, :limit, false) && !isempty(a)

function print_excerpt(io::IO, a::AbstractArray)
    is_limited(io, a) || return Base.print_array(io, download(a))
    height, width = displaysize(io) # A column takes at least three characters.
    Base.print_array(io, Excerpt(a, max(cld(height - 4, 2), 1), max(width ÷ 3, 1)))
end

show_excerpt(io::IO, a::AbstractArray) =
    show(io, is_limited(io, a) ? Excerpt(a, ndims(a) == 1 ? 10 : 2, 2) : download(a))

for Shown in (FerryArray, WRAPPERS...)
    @eval Base.print_array(io::IO, a::$Shown) = print_excerpt(io, a)
    # LinearAlgebra shows a transposed vector by showing its parent.
    Whole = Shown <: Union{Adjoint,Transpose} ? typeintersect(Shown, AdjOrTransAbsMat) : Shown
    @eval Base.show(io::IO, a::$Whole) = show_excerpt(io, a)
end

function Base.showarg(io::IO, a::FerryArray, toplevel::Bool)
    toplevel || print(io, "::")
    print(io, typeof(a))
    toplevel && (@atomic a.buffer.raw) != C_NULL && print(io, isinfile(a) ? " in a file of " : " in ", context(a))
    nothing
end
