# Keeps Julia's objects rooted while the library uses them. The library never calls Julia to end a loan: its
# release function is libc's sem_post, and Julia looks at the semaphore, or at an event, during later calls.

struct Loan
    object::Any
    until::Union{Event,Ptr{Cvoid}}
end

const Storage = @static isdefined(Core, :Memory) ? Union{Array,Memory} : Array

const LOANS = Loan[]
const LOANS_LOCK = ReentrantLock()
# Looking at an event costs a vendor call, so a sweep is due only when this many more bytes have been lent.
const CREDIT = Ref(0)
const LEAST_WEIGHT = 16 << 10
const LEAST_CREDIT = 1 << 20

weight(object)::Int =
    object isa Storage ? max(sizeof(object), LEAST_WEIGHT) : LEAST_CREDIT
weight(objects::Vector{Any})::Int = sum(weight, objects; init=0)

add_loan(object, until)::Int = @lock LOANS_LOCK begin
    push!(LOANS, Loan(object, until))
    CREDIT[] -= weight(object)
end

function new_semaphore()::Ptr{Cvoid}
    semaphore = Libc.malloc(128) # More than any libc's sem_t.
    semaphore == C_NULL && throw(OutOfMemoryError())
    @ccall sem_init(semaphore::Ptr{Cvoid}, 0::Cint, 0::Cuint)::Cint
    semaphore
end

function end_if_over(event::Event)::Bool
    ferry_event_wait(event, 0) == FERRY_ERR_TIMEOUT && return false
    release(event)
    true
end

function end_if_over(semaphore::Ptr{Cvoid})::Bool
    @ccall(sem_trywait(semaphore::Ptr{Cvoid})::Cint) == 0 || return false
    Libc.free(semaphore)
    true
end

function sweep_loans(; only_if_due::Bool=false)::Nothing
    @lock LOANS_LOCK begin
        if !isempty(LOANS) && (!only_if_due || CREDIT[] <= 0)
            disable_sigint(() -> filter!(loan -> !end_if_over(loan.until), LOANS))
            CREDIT[] = max(LEAST_CREDIT, LEAST_WEIGHT * length(LOANS))
        end
    end
    nothing
end

# Returns `call(release, user)`, and roots `object` until the library calls that release function.
function lend(call::F, object) where {F}
    object === nothing && return call(C_NULL, C_NULL)
    sweep_loans(only_if_due=true)
    disable_sigint() do
        semaphore = new_semaphore()
        result = try
            GC.@preserve object call(cglobal(:sem_post), semaphore)
        catch
            Libc.free(semaphore)
            rethrow()
        end
        add_loan(object, semaphore)
        result
    end
end

# Calls `queue()`, and roots `object` until the work on `stream` so far has finished.
function lend(queue::F, object, stream::Stream)::Nothing where {F}
    sweep_loans(only_if_due=true)
    disable_sigint() do
        GC.@preserve object begin
            queue()
            event = try
                record(stream)
            catch
                ferry_stream_sync(stream)
                rethrow()
            end
            add_loan(object, event)
        end
    end
    nothing
end
