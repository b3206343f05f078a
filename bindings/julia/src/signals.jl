# Julia stops its threads with signals: SIGSEGV for a collection, and SIGUSR2 for a profile.

const SIGNALS = 1:31
const SIGSEGV, SIGUSR2, SIG_UNBLOCK = 11, 12, 1 # As on Linux for x86, Arm, POWER and RISC-V.
const ACTION_WORDS = 32 # More than any struct sigaction, which starts with its handler, or sigset_t.
const ACTIONS = zeros(UInt, ACTION_WORDS, length(SIGNALS))
const GUARDS = Ref(0)
const GUARDS_LOCK = ReentrantLock()

sigaction(signal::Int, new, old)::Cint = @ccall sigaction(signal::Cint, new::Ptr{UInt}, old::Ptr{UInt})::Cint

function signal_handler(signal::Int)::UInt
    action = zeros(UInt, ACTION_WORDS)
    sigaction(signal, C_NULL, action)
    action[1]
end

handlers_changed()::Bool = signal_handler(SIGSEGV) != ACTIONS[1, SIGSEGV]

# Returns `call()`, which may load a driver or a compiler. One that is built on LLVM replaces the process's
# handlers as it starts, and a collection would then end the process. So none starts until they are back.
function keeping_signal_handlers(call::F) where {F}
    disable_sigint() do
        @lock GUARDS_LOCK if (GUARDS[] += 1) == 1 && handlers_changed()
            foreach(signal -> sigaction(signal, C_NULL, view(ACTIONS, :, signal)), SIGNALS)
        end
        collecting = GC.enable(false)
        try
            call()
        finally
            handlers_changed() && foreach(signal -> sigaction(signal, view(ACTIONS, :, signal), C_NULL), SIGNALS)
            GC.enable(collecting)
            @lock GUARDS_LOCK GUARDS[] -= 1
        end
    end
end

# For a library thread, which starts with it blocked.
function allow_profiling()::Nothing
    signals = zeros(UInt, ACTION_WORDS)
    @ccall sigaddset(signals::Ptr{UInt}, SIGUSR2::Cint)::Cint
    @ccall pthread_sigmask(SIG_UNBLOCK::Cint, signals::Ptr{UInt}, C_NULL::Ptr{UInt})::Cint
    nothing
end
