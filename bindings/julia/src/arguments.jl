# What work does with the arrays it is given.

abstract type Access end

"`In(a)` is an argument that is only read."
struct In{A<:AbstractArray} <: Access
    array::A
end

"`Out(a)` is an argument that is overwritten without being read."
struct Out{A<:AbstractArray} <: Access
    array::A
end

"`InOut(a)`, like a bare array, is an argument that is read and written."
struct InOut{A<:AbstractArray} <: Access
    array::A
end

with_array(::In, a::AbstractArray) = In(a)
with_array(::Out, a::AbstractArray) = Out(a)
with_array(::InOut, a::AbstractArray) = InOut(a)

c_access(::Type{<:In})::UInt32 = FERRY_IN
c_access(::Type{<:Out})::UInt32 = FERRY_OUT
c_access(::Type{<:InOut})::UInt32 = FERRY_INOUT

# The offset, size and access in C. The bytes between the elements of an Out must be kept.
function c_range(a::FerryArray, access::Type{<:Access})::Tuple{Int,Int,UInt32}
    lowest, size = span(a)
    offset = size == 0 ? ferry_buffer_size(a.buffer) : a.offset + lowest
    offset, size, access <: Out && !iscontiguous(a) ? FERRY_INOUT : c_access(access)
end

widest_access(a::FerryArray)::Type = isreadonly(a) ? In : InOut

record(a::FerryArray, access::Type{<:Access}=widest_access(a))::Event =
    make(Event, ferry_buffer_record, a.buffer, c_range(a, access)...)

# Only waits. The call that follows reports any failure, in its own words.
function await(a::FerryArray, access::Type{<:Access})::Nothing
    event = Ref{Ptr{ferry_event}}()
    ferry_buffer_record(a.buffer, c_range(a, access)..., event) == FERRY_OK && await_and_release(Event(event[]))
    nothing
end

function synchronize(a::FerryArray, access::Type{<:Access}=widest_access(a))::Nothing
    await(a, access)
    check(ferry_buffer_sync(a.buffer, c_range(a, access)...))
end

declared(argument::Access) = argument
declared(argument::AbstractArray) = InOut(argument)
declared(argument) = argument

# It is valid while `argument` is rooted.
function buffer_argument(argument)::ferry_arg
    argument isa Access && argument.array isa FerryArray ||
        throw(ArgumentError("expected a FerryArray, but got a $(typeof(argument)); see GPUFerry.wrap"))
    offset, size, access = c_range(argument.array, typeof(argument))
    ferry_arg(FERRY_ARG_BUFFER, access, address(argument.array.buffer), offset, size, 0)
end

buffer_arguments(arguments::Tuple)::Vector{ferry_arg} = ferry_arg[buffer_argument(declared(a)) for a in arguments]
