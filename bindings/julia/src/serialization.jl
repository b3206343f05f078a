# `serialize` stores an array's values. The stored form starts with its version, which decides what follows:
#   1: the device's name, whether the array is pinned, and its elements as an Array.

const STORED_VERSION = 1

function Serialization.serialize(s::AbstractSerializer, a::FerryArray)
    stored = (STORED_VERSION, device(context(a)).name, ispinned(a))
    Serialization.serialize_cycle_header(s, a) && return
    foreach(part -> Serialization.serialize(s, part), (stored..., Array(a)))
end

function Serialization.deserialize(s::AbstractSerializer, ::Type{FerryArray{T,N}}) where {T,N}
    version = Serialization.deserialize(s)
    version == STORED_VERSION || throw(ArgumentError("this FerryArray is stored in form $version, but this " *
                                                     "GPUFerry reads form $STORED_VERSION; update it"))
    name, pinned, values = ntuple(_ -> Serialization.deserialize(s), 3)
    a = FerryArray{T,N}(values; context=context_or_host(name), pinned)
    Serialization.deserialize_cycle(s, a)
    a
end

Serialization.deserialize(::AbstractSerializer, ::Type{Buffer}) =
    throw(ArgumentError("this FerryArray was serialized without its elements, by an older GPUFerry; store it again"))

function context_or_host(name::String)::Context
    try
        Context(name)
    catch failure
        has_status(failure, FERRY_ERR_NO_DEVICE) || rethrow()
        @warn "A FerryArray from $name is restored on the host" exception = failure
        Context("host")
    end
end
