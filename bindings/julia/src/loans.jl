# Keeps Julia's objects rooted while the library uses them. The library never calls Julia to end a loan: its
# release function is libc's sem_post, and Julia looks at the semaphore, or at an event, during later calls.
# Memory that failed work has poisoned stays rooted for as long as the poison lasts, so that nothing new inherits it.

mutable struct Loan
    const object::Any
    until::Union{Event,Ptr{Cvoid},Nothing} # With `nothing`, until the memory is idle and free of poison.
    const reopen::Any # For memory: makes a Buffer of it that has no release function.
    const alias::Union{Buffer,Nothing} # One of those, since a release function would take the poison with it.
end

const Storage = @static isdefined(Core, :Memory) ? Union{Array,Memory} : Array

const LOANS = Loan[]
# It never yields: a task that queues work must still be on that thread when it asks for the outcome.
const LOANS_LOCK = Threads.SpinLock()
# Looking at an event costs a vendor call, so a sweep is due only when this many more bytes have been lent.
const CREDIT = Ref(0)
const LEAST_WEIGHT = 16 << 10
const LEAST_CREDIT = 1 << 20

weight(object)::Int =
    object isa Storage ? max(sizeof(object), LEAST_WEIGHT) : LEAST_CREDIT

add_loan(loan::Loan)::Int = @lock LOANS_LOCK begin
    push!(LOANS, loan)
    CREDIT[] -= weight(loan.object)
end

has_loans()::Bool = @lock LOANS_LOCK !isempty(LOANS)

function new_semaphore()::Ptr{Cvoid}
    semaphore = Libc.malloc(128) # More than any libc's sem_t.
    semaphore == C_NULL && throw(OutOfMemoryError())
    @ccall sem_init(semaphore::Ptr{Cvoid}, 0::Cint, 0::Cuint)::Cint
    semaphore
end

# An event that finishes with all work on the memory of the Buffer `open()`, which it releases, and fails while that
# is poisoned. Unlike a stream's event, it can be polled without counting as a report.
function watch(open::F, access::UInt32=FERRY_INOUT)::Event where {F}
    buffer = open()
    try
        make(Event, ferry_buffer_record, buffer, 0, ferry_buffer_size(buffer), access)
    finally
        release(buffer)
    end
end

# Whether the memory is idle and free of poison. So is that of a lost context, since nothing can use it.
function is_clean(open::F)::Bool where {F}
    event = try
        watch(open)
    catch failure
        failure isa FerryError || rethrow()
        return failure.status != FERRY_ERR_OUT_OF_MEMORY
    end
    status = ferry_event_wait(event, 0)
    release(event)
    status == FERRY_OK
end

function end_if_over(loan::Loan, event::Event)::Bool
    status = ferry_event_wait(event, 0)
    status == FERRY_ERR_TIMEOUT && return false
    release(event)
    loan.until = nothing
    status == FERRY_OK || loan.reopen === nothing || is_clean(loan.reopen)
end

function end_if_over(loan::Loan, semaphore::Ptr{Cvoid})::Bool
    @ccall(sem_trywait(semaphore::Ptr{Cvoid})::Cint) == 0 || return false
    Libc.free(semaphore)
    loan.until = nothing
    loan.alias === nothing && return true
    is_clean(() -> loan.alias) || is_clean(loan.reopen)
end

end_if_over(loan::Loan, ::Nothing)::Bool = is_clean(loan.reopen)

function sweep_loans(; only_if_due::Bool=false)::Nothing
    @lock LOANS_LOCK begin
        if !isempty(LOANS) && (!only_if_due || CREDIT[] <= 0)
            disable_sigint(() -> filter!(loan -> !end_if_over(loan, loan.until), LOANS))
            CREDIT[] = max(LEAST_CREDIT, LEAST_WEIGHT * length(LOANS))
        end
    end
    nothing
end

# Returns `call(release, user)`, and roots `object` until the library calls that release function. For memory,
# `alias` and `reopen` make Buffers of it, as Loan describes.
function lend(call::F, object; alias=() -> nothing, reopen=alias) where {F}
    object === nothing && return call(C_NULL, C_NULL)
    sweep_loans(only_if_due=true)
    disable_sigint() do
        second, semaphore = alias(), new_semaphore()
        result = try
            GC.@preserve object call(cglobal(:sem_post), semaphore)
        catch
            Libc.free(semaphore)
            second === nothing || release(second)
            rethrow()
        end
        add_loan(Loan(object, semaphore, reopen, second))
        result
    end
end
