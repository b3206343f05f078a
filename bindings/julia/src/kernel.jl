# Kernels and their launches.

const SOURCE_KINDS = (portable=FERRY_SOURCE_PORTABLE, native=FERRY_SOURCE_NATIVE, binary=FERRY_SOURCE_BINARY)

"""
    Kernel(ctx, source, entry; options=[], kind=:portable)

Compiles and loads a kernel. `kind` may also be `:native` (CUDA C++ or OpenCL C) or `:binary`. Launch it with

    kernel(arguments...; blocks, threads, shared_bytes=0, stream)

where `blocks` and `threads` are numbers, or tuples of up to three. An argument is a value of the parameter's
exact type, or a contiguous array, on the device or the host, which may be marked `In` or `Out`.
"""
function Kernel(ctx::Context, source::Union{AbstractString,AbstractVector{UInt8}}, entry::AbstractString;
                options=String[], kind::Symbol=:portable)
    haskey(SOURCE_KINDS, kind) || throw(ArgumentError("kind is :$kind; it must be one of $(keys(SOURCE_KINDS))"))
    data = String(source isa AbstractString ? source : collect(source))
    name, texts = c_string(entry), String[c_string(option) for option in options]
    pointers = Ptr{Cchar}[pointer.(texts); C_NULL]
    GC.@preserve data name texts pointers begin
        described = ferry_kernel_source(sizeof(ferry_kernel_source), SOURCE_KINDS[kind], pointer(data), sizeof(data),
                                        pointer(name), pointer(pointers))
        reclaiming(() -> keeping_signal_handlers(() -> make(Kernel, ferry_kernel_make, ctx, Ref(described))))
    end
end

"The most threads that a block of a kernel can have."
max_threads(kernel::Kernel)::Int = result_of(UInt32, ferry_kernel_get_max_threads, kernel)

function extent(given::Union{Integer,Tuple{Vararg{Integer}}}, name::String)::NTuple{3,Integer}
    length(given) <= 3 && all(>=(0), given) ||
        throw(ArgumentError("$name is $given; it must be up to three numbers, none negative"))
    ntuple(axis -> axis <= length(given) ? given[axis] : 1, 3)
end

# Adds what the result points to: to `values` if the launch copies it, and to `lent` if it does not.
function kernel_argument(argument::Access, ::Vector{Any}, lent::Vector{Any})::ferry_arg
    place = require_contiguous(located(argument.array, "a kernel's array"), "a kernel's array")
    place isa FerryArray && return buffer_argument(argument)
    push!(lent, place.storage)
    ferry_arg(FERRY_ARG_HOST, c_access(typeof(argument)), place.address, 0, span(place)[2], 0)
end

function kernel_argument(value::T, values::Vector{Any}, ::Vector{Any})::ferry_arg where {T}
    isbitstype(T) || throw(ArgumentError("a kernel's argument must be an array or of a bits type, not a $T"))
    box = Ref(value)
    push!(values, box)
    ferry_arg(FERRY_ARG_VALUE, FERRY_IN, pointer_from_objref(box), 0, sizeof(T), 0)
end

function (kernel::Kernel)(arguments...; blocks, threads, shared_bytes::Integer=0, stream::MaybeStream=nothing)::Nothing
    grid = Ref(ferry_grid(sizeof(ferry_grid), extent(blocks, "blocks"), extent(threads, "threads"), shared_bytes))
    values, lent = Any[], Any[]
    args = ferry_arg[kernel_argument(declared(argument), values, lent) for argument in arguments]
    GC.@preserve arguments values on_stream(kernel, stream) do on
        launch() = reclaiming(() -> check(ferry_kernel_launch(kernel, grid, args, length(args), on)))
        isempty(lent) ? launch() : lend(launch, lent, on)
    end
end
