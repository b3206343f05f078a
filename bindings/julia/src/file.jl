# Arrays that live in a file.

"""
    wrap_file(path, T, [dims]; offset=0, write=false, context=Context())
    wrap_file(io, T, [dims]; offset=position(io), readonly=false, context=Context())

A `FerryArray` whose elements of type `T` are in a regular file, from byte `offset`. Nothing is read until it is
copied. Without `dims`, it is a vector that reaches to the end of the file.

With `write`, or an `io` that is open for writing, a file that is too short is extended with zeros; `write` also
creates it, and never truncates it. `io` is flushed first, keeps its position, and may be closed at once.

Arrays of one file are ordered with each other, however it was opened, but not with Julia's own `read`, `write`
or `mmap`. They have no pointer, and cannot be a kernel's argument.
"""
function wrap_file(io::Union{IOStream,Base.Filesystem.File}, ::Type{T}, dims::Union{Integer,Tuple,Nothing}=nothing;
                   offset::Integer=position(io), readonly::Bool=false, context::Context=Context())::FerryArray where {T}
    isopen(io) || throw(ArgumentError("the file to wrap has been closed"))
    offset >= 0 || throw(ArgumentError("the offset in a file cannot be negative, but is $offset"))
    io isa IOStream && iswritable(io) && flush(io)
    shape = dims === nothing ? (elements_after(offset, io, T),) : map(Int, Tuple(dims))
    size, flags = bytes_for(T, shape), flag(readonly, FERRY_BUFFER_READ_ONLY)
    collect_if_due(FILE_WEIGHT)
    sweep_loans(only_if_due=true)
    buffer = GC.@preserve io make(Buffer, ferry_buffer_wrap_file, context, fd(io), offset, size, flags)
    set_weight(buffer, FILE_WEIGHT)
    a = dense(T, buffer, 0, shape)
    isreadonly(a) || note_written_file(buffer)
    a
end

function wrap_file(path::AbstractString, ::Type{T}, dims::Union{Integer,Tuple,Nothing}=nothing; offset::Integer=0,
                   write::Bool=false, context::Context=Context())::FerryArray where {T}
    # To open a pipe would block.
    ispath(path) && !isfile(path) && throw(ArgumentError("$(repr(path)) is not a regular file"))
    open(io -> wrap_file(io, T, dims; offset, context), path; read=true, write, create=write, truncate=false)
end

function elements_after(offset::Integer, io::IO, ::Type{T})::Int where {T}
    total, each = filesize(io), bytes_for(T, ())
    offset <= total || throw(ArgumentError("offset $offset is past the end of a file of $total bytes"))
    each > 0 && (total - offset) % each == 0 ||
        throw(ArgumentError("the file's last $(total - offset) bytes are not a whole number of $T; give `dims`"))
    (total - offset) ÷ each
end

"Whether an array's elements are in a file."
isinfile(a::FerryArray)::Bool = ferry_buffer_flags(a.buffer) & FERRY_BUFFER_FILE != 0

"""
    flush(a::FerryArray; stream)

Puts the earlier writes to an array in a file on the disk. It fails if any of them has failed.
"""
Base.flush(a::FerryArray; stream::MaybeStream=nothing)::Nothing =
    on_stream(on -> with_span(part -> check(ferry_buffer_flush_async(part, on)), a), a, stream)

# Once C's exit() has begun, no device can be read, so Julia's exit has to wait for the writes to files. These are
# the handles of the writable ones, under LOANS_LOCK. The work on one that is released is watched as a loan.
const WRITTEN_FILES = Set{Ptr{ferry_buffer}}()

function note_written_file(buffer::Buffer)::Nothing
    buffer.is_written_file = true
    @lock LOANS_LOCK push!(WRITTEN_FILES, address(buffer))
    nothing
end

function forget_written_file(raw::Ptr{ferry_buffer})::Nothing
    @lock LOANS_LOCK pop!(WRITTEN_FILES, raw, nothing) === nothing || watch_file(raw)
    nothing
end

watch_written_files()::Nothing = @lock LOANS_LOCK begin
    foreach(watch_file, WRITTEN_FILES)
    empty!(WRITTEN_FILES)
    nothing
end

# The caller holds LOANS_LOCK.
function watch_file(raw::Ptr{ferry_buffer})::Nothing
    event = Ref{Ptr{ferry_event}}()
    ferry_buffer_record(raw, 0, ferry_buffer_size(raw), FERRY_INOUT, event) == FERRY_OK || return
    push!(LOANS, Loan(nothing, Event(event[]), nothing, nothing))
    CREDIT[] -= LEAST_WEIGHT
    nothing
end
