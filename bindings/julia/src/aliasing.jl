# Whether arrays share memory, which only the library knows: two buffers may name the same bytes.

# The strided array that holds all of an array's elements, or `nothing` if no buffer could have them.
function holder(a::AbstractArray)
    place = locate(a)
    place === nothing && parent(a) !== a ? holder(parent(a)) : place
end

overlap(::Any, ::Any)::Bool = false
overlap(a::FerryArray, b::HostArray)::Bool = with_wrap(wrapped -> overlap(a, wrapped), b, context(a))
overlap(a::HostArray, b::FerryArray)::Bool = overlap(b, a)
overlap(a::FerryArray, b::FerryArray)::Bool =
    with_span(one -> with_span(other -> result_of(Cint, ferry_buffer_overlaps, one, other) != 0, b), a)

shares_memory(a::AbstractArray, b::AbstractArray)::Bool = !isempty(a) && !isempty(b) && overlap(holder(a), holder(b))

"""
    Base.mightalias(a::FerryArray, b)

Whether the two have bytes in common, through any views, wraps and adoptions; either may be a host array. The
bytes between the elements of a strided array count as its own, and a view with a list of indices counts as its
parent.
"""
Base.mightalias(a::OnDevice, b::OnDevice) = shares_memory(a, b)
Base.mightalias(a::OnDevice, b::AbstractArray) = shares_memory(a, b)
Base.mightalias(a::AbstractArray, b::OnDevice) = shares_memory(a, b)

# Base has methods for pairs of these two or, in older versions, for views of one type of parent.
for A in (SubArray, Base.ReshapedArray), B in (SubArray, Base.ReshapedArray)
    OurA, OurB = A{<:Any,<:Any,<:Wrappable}, B{<:Any,<:Any,<:Wrappable}
    for (One, Other) in ((OurA, OurB), (OurA, B), (A, OurB))
        @eval Base.mightalias(a::$One, b::$Other) = shares_memory(a, b)
    end
end
Base.mightalias(a::SubArray{T,<:Any,P}, b::SubArray{T,<:Any,P}) where {T,P<:Wrappable} = shares_memory(a, b)

# Inside any other wrapper, Base compares arrays by these numbers alone. No number could tell all overlaps between
# buffers, so the first is the same for all. The second is that of the host array with the same memory, if any.
function Base.dataids(a::FerryArray)
    whole = something(a.buffer.whole, a.buffer)
    start = Ref{Ptr{Cvoid}}(C_NULL)
    whole.host_id == 0 && ferry_buffer_host_pointer(a.buffer, start)
    id = whole.host_id != 0 ? whole.host_id : UInt(start[])
    objectid(FerryArray), id != 0 ? id : objectid(FerryArray)
end

# Base passes a source through this before it stores the elements one by one, as in `host[:] = a`.
Base.unalias(dst::AbstractArray, src::OnDevice) = is_on_device(dst) && !shares_memory(dst, src) ? src : download(src)
Base.unaliascopy(a::FerryArray) = copy(a)
