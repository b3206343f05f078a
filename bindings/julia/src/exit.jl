# What is waited for when Julia exits.

function finish_queued_work()::Nothing
    finish_host_functions()
    watch_written_files()
    loans = @lock LOANS_LOCK copy(LOANS)
    if !has_host_calls()
        foreach(loan -> await_end(loan.object, loan.until), loans)
    elseif !isempty(loans)
        @warn "A gpuferry host function is still running at exit, so copies to host arrays or files may be unfinished"
    end
    nothing
end

# Functions that are queued at exit are skipped, but each must still find Julia there when its turn comes. One
# that is running gets a second: if it is stuck, so are those behind it.
function finish_host_functions()::Nothing
    EXITING[] = true
    patience = 100
    while has_host_calls() && patience > 0
        patience -= @lock HOST_CALLS_LOCK any(call -> call.started, HOST_CALLS)
        sleep(0.01)
    end
end

# A host array may be a mapped file, which has to get all that was queued for it, and which a finalizer unmaps.
await_end(_, event::Event) = await(event)
await_end(_, ::Union{Ptr{Cvoid},Nothing}) = nothing

# A wrap may never be released, but one more wrap of its memory is ordered after its work.
function await_end(storage::Storage, ::Union{Ptr{Cvoid},Nothing})
    isbitstype(eltype(storage)) || return
    await(HostArray(storage, Ptr{UInt8}(pointer(storage)), (sizeof(storage),), (1,)), FERRY_INOUT)
end
