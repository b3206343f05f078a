# Arrays that other processes on this machine use without a copy.

"What `share` gives: plain bits, which `Distributed` and `serialize` carry. `FerryArray(shared)` opens it."
struct Shared{T,N}
    ticket::ferry_ticket
    offset::Int
    dims::Dims{N}
    strides::Dims{N}
end

"""
    share(a)

Waits for the work that writes an array made with `shareable=true`, or a view of one, and names it to other
processes. Keep `a` alive until they have opened it. Later work is not ordered with theirs.
"""
function share(a::FerryArray{T,N})::Shared{T,N} where {T,N}
    has_host_calls() && await(a, In) # The call below would wait for them without yielding.
    ticket = with_span(part -> result_of(ferry_ticket, ferry_buffer_export, part), a)
    Shared{T,N}(ticket, -first(span(a)), a.dims, a.strides)
end

"""
    FerryArray(shared; context)

The same memory, in this process. `context` defaults to its device's, or for host memory to that of `"host"`.
"""
function FerryArray(shared::Shared{T,N}; context::Union{Context,Nothing}=nothing)::FerryArray{T,N} where {T,N}
    # It may load the device's driver.
    buffer = counting(SHARED_WEIGHT) do
        keeping_signal_handlers() do
            make(Buffer, ferry_buffer_import, something(context, Ptr{ferry_ctx}(0)), Ref(shared.ticket), 0)
        end
    end
    FerryArray{T,N}(buffer, shared.offset, shared.dims, shared.strides)
end
