# Streams, events and waiting.

"""
    Stream(ctx=Context())

Work that runs in the order it was queued.
"""
Stream(ctx::Context=Context()) = make(Stream, ferry_stream_make, ctx, 0)

"The stream that every user of a context shares."
default_stream(ctx::Context)::Stream = make(Stream, ferry_ctx_get_stream, ctx)

"Counts the calls on a stream that are not yet known to have finished."
pending(stream::Stream)::Int = result_of(Csize_t, ferry_stream_pending, stream)

"""
    record(stream; timing=false)
    record(array, access=InOut)

An event that finishes with the stream's work so far, or with the work that such an access must wait for.
"""
record(stream::Stream; timing::Bool=false)::Event =
    make(Event, ferry_stream_record, stream, flag(timing, FERRY_EVENT_TIMING))

"Makes later work on a stream wait for an event of any context, which the caller does not wait for."
wait_for(stream::Stream, event::Event)::Nothing = check(ferry_stream_wait(stream, event))

"Whether an event has finished. If the work before it failed, that is thrown."
function isdone(event::Event)::Bool
    status = ferry_event_wait(event, 0)
    status == FERRY_ERR_TIMEOUT || check(status)
    status == FERRY_OK
end

# Waits in short steps, so that other tasks, I/O and Ctrl-C go on. A host function may need the first two.
function await(event::Event)::Int32
    while true
        status = ferry_event_wait(event, 1_000_000)
        status == FERRY_ERR_TIMEOUT || return status
        yield()
    end
end

function await_and_release(event::Event)::Int32
    status = await(event)
    release(event)
    status
end

# Waits for a stream without being told of its failures, which would end their poison.
function drain(stream::Stream)::Nothing
    check_may_wait(context(stream))
    while pending(stream) > 0
        Libc.systemsleep(1e-4)
        yield()
    end
end

check_may_wait(ctx::Context)::Nothing = synchronize(FerryArray{UInt8}(undef, 0; context=ctx))

# Returns `f()`, during which the task stays on its thread.
function on_this_thread(f::F) where {F}
    task = current_task()
    sticky, task.sticky = task.sticky, true
    try
        f()
    finally
        task.sticky = sticky
    end
end

"Waits for two events that were recorded with `timing`, and gives the seconds between them."
function elapsed(start::Event, stop::Event)::Float64
    foreach(await, (start, stop))
    result_of(UInt64, ferry_event_elapsed, start, stop) / 1e9
end

"""
    synchronize(stream)
    synchronize(event)
    synchronize(ctx)
    synchronize(array, access=InOut)

Waits for the work so far, and throws its first failure. Other tasks run meanwhile.
"""
function synchronize(stream::Stream)::Nothing
    event = Ref{Ptr{ferry_event}}()
    status = ferry_stream_record(stream, 0, event)
    status == FERRY_OK && (status = await_and_release(Event(event[])))
    try
        if status != FERRY_OK
            failure = last_error(status)
            # Only a sync clears a failure. It would also block on what other tasks have queued meanwhile.
            check(ferry_stream_sync(stream))
            throw(failure) # Another task's sync has cleared it.
        end
    finally
        sweep_loans()
    end
    nothing
end

function synchronize(event::Event)::Nothing
    check(await(event))
    sweep_loans()
end

# Returns `queue(stream)`. With no stream it uses a new one, which follows no unrelated work, and waits.
on_stream(queue::F, ::Any, stream::Stream) where {F} = queue(stream)

function on_stream(queue::F, of, ::Nothing) where {F}
    stream = Stream(of isa Context ? of : context(of))
    try
        # Where waiting is refused, it must be before anything is queued.
        check(await_and_release(record(stream)))
        result = queue(stream)
        synchronize(stream)
        result
    finally
        release(stream)
    end
end

const MaybeStream = Union{Stream,Nothing}
