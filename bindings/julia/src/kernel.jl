# Kernels and their launches.

const SOURCE_KINDS = (portable=FERRY_SOURCE_PORTABLE, native=FERRY_SOURCE_NATIVE, binary=FERRY_SOURCE_BINARY)

"""
    Kernel(ctx, source, entry; options=[], kind=:portable)

Compiles and loads a kernel. `kind` may also be `:native` (CUDA C++ or OpenCL C) or `:binary`. Launch it with

    kernel(arguments...; blocks, threads, shared_bytes=0, stream)

where `blocks` and `threads` are numbers, or tuples of up to three. An argument is a value, or a contiguous array
on the device or the host, which may be marked `In` or `Out`. One whose type does not suit its parameter is
refused; `reinterpret` it if that is what you mean.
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

"""
    parameters(kernel)

Each parameter's `name`, `type`, `is_pointer`, `is_const` and `size`. The type of a pointer is that of its
elements, and is `nothing` for a struct or void. It throws if a native or binary kernel does not say.
"""
function parameters(kernel::Kernel)::Vector
    map(1:result_of(Csize_t, ferry_kernel_parameter_count, kernel)) do position
        found = describe(ferry_parameter_info, (of, info) -> ferry_kernel_get_parameter(of, position - 1, info), kernel)
        type = findfirst(entry -> last(entry) == found.dtype, DTYPES)
        (; found.name, type=type === nothing ? nothing : first(DTYPES[type]), found.is_pointer, found.is_const,
         found.size)
    end
end

# Of the numbers that a T consists of; 0 for a struct.
scalar_dtype(::Type{T}) where {T} = something(dtype(T), ferry_dtype(0))
scalar_dtype(::Type{<:Enum{T}}) where {T} = scalar_dtype(T)
scalar_dtype(::Type{T}) where {T<:Tuple} =
    fieldcount(T) > 0 && allequal(fieldtypes(T)) ? scalar_dtype(fieldtype(T, 1)) : ferry_dtype(0)

function check_type(kernel::Kernel, index::Int, ::Type{T}, is_array::Bool)::Nothing where {T}
    ask(name) = ferry_kernel_check_type(kernel, index, scalar_dtype(T), is_array, name)
    ask(C_NULL) == FERRY_OK || check(ask(string(T))) # Spelling a type is slow.
    nothing
end

# The library aligns memory for a pointer to numbers. What any other pointer needs, only its argument tells.
function check_alignment(kernel::Kernel, index::Int, a::FerryArray{T})::Nothing where {T}
    alignment = Base.datatype_alignment(T)
    (alignment == 1 || isempty(a)) && return
    info = Ref(ferry_parameter_info(sizeof(ferry_parameter_info), ntuple(_ -> Cchar(0), Val(64)), 0, 0, 0, 0))
    ferry_kernel_get_parameter(kernel, index, info) == FERRY_OK && !(info[].dtype in (0, FERRY_I8, FERRY_U8)) && return
    handle, offset = Ref{Ptr{Cvoid}}(), Ref{Csize_t}()
    # Host memory that the device cannot name is sent to a new allocation.
    with_span(part -> ferry_buffer_native(part, handle, offset), a) == FERRY_OK || return
    skew = (offset[] != 0 ? offset[] : UInt(handle[])) % alignment
    (skew == 0 || (offset[] == 0 && is_cl_mem(a))) && return
    throw(ArgumentError("argument $(index + 1) is misaligned: its $T elements start $skew bytes past a multiple " *
                        "of $alignment; copy it"))
end

is_cl_mem(a::FerryArray)::Bool =
    ferry_buffer_flags(a.buffer) & FERRY_BUFFER_USM == 0 && device(context(a)).driver == "opencl"

check_argument(kernel::Kernel, index::Int, value)::Nothing = check_type(kernel, index, typeof(value), false)

function check_argument(kernel::Kernel, index::Int, argument::Access)::Nothing
    check_type(kernel, index, eltype(argument.array), true)
    place = locate(argument.array)
    place isa FerryArray ? check_alignment(kernel, index, place) : nothing
end

function extent(given::Union{Integer,Tuple{Vararg{Integer}}}, name::String)::NTuple{3,Integer}
    length(given) <= 3 && all(>=(0), given) ||
        throw(ArgumentError("$name is $given; it must be up to three numbers, none negative"))
    ntuple(axis -> axis <= length(given) ? given[axis] : 1, 3)
end

# Adds what the result points to: to `values` if the launch copies it, and to `lent` if it does not.
function kernel_argument(argument::Access, ::Vector{Any}, lent::Vector{Any})::ferry_arg
    place = require_contiguous(located(argument.array, "a kernel's array"), "a kernel's array")
    place isa FerryArray && return buffer_argument(with_array(argument, place))
    push!(lent, place)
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
    foreach(((position, argument),) -> check_argument(kernel, position - 1, declared(argument)), enumerate(arguments))
    try
        GC.@preserve arguments values on_stream(kernel, stream) do on
            launch() = reclaiming(() -> check(ferry_kernel_launch(kernel, grid, args, length(args), on)))
            isempty(lent) ? launch() : lending(launch, lent, on)
        end
    catch failure
        # As in copy_located, a host array that a read-only wrap guards is written through a wrap of its own.
        position = findfirst(arg -> arg.kind == FERRY_ARG_HOST && arg.access != FERRY_IN, args)
        position !== nothing && has_status(failure, FERRY_ERR_READ_ONLY) || rethrow()
        argument = declared(arguments[position])
        with_wrap(locate(argument.array), context(kernel)) do wrapped
            kernel(Base.setindex(arguments, with_array(argument, wrapped), position)...; blocks, threads, shared_bytes,
                   stream)
        end
    end
end
