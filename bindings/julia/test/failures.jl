const FAIL = "FERRY_KERNEL void fail(FERRY_GLOBAL int32_t *y) { ferry_fail(3); }"

@testset "a host array is poisoned and rooted until its failure is reported" begin
    ctx = Context("host"; private=true)
    stream, fail, a = Stream(ctx), Kernel(ctx, FAIL, "fail"), FerryArray{Int32}(undef, 4; context=ctx)
    break_it(array) = fail(Out(array); blocks=1, threads=1, stream)
    break_and_free(array) = (break_it(array); GF.unsafe_free!(array))
    writes = Any[break_it,
                 host -> (break_it(a); copyto!(host, a; stream)),
                 host -> (break_it(a); copyto!(view(host, 4:-1:1), a; stream)),
                 host -> break_and_free(GF.wrap(host; context=ctx)),
                 host -> break_and_free(GF.adopt_array(Int32, ctx, pointer(host), (4,); owner=host))]
    for write in writes
        freed = Ref(false)
        address = apart() do
            host = watched(Int32[7, 7, 7, 7], freed)
            write(host)
            pointer(host)
        end
        @test eventually(() -> (GF.sweep_loans(); any(loan -> loan.until === nothing, GF.LOANS)))
        GC.gc()
        @test !freed[]
        host = unsafe_wrap(Array, address, 4)
        for source in (view(host, 4:-1:1), host)
            @test_throws "FERRY_ERR_KERNEL" copyto!(similar(a), source)
        end
        @test_throws "FERRY_ERR_KERNEL" copyto!(similar(a, Int8), host) # Julia converts this one.
        GC.enable(false)
        @test_throws "FERRY_ERR_KERNEL" synchronize(stream)
        @test Array(FerryArray(host; context=ctx)) == [7, 7, 7, 7]
        GC.enable(true)
        @test collected(freed)
    end
end

@testset "a blocking copy lets other tasks run while it waits for its host array" begin
    ctx = Context("host"; private=true)
    stream, a, host, gate = Stream(ctx), FerryArray([1, 2]; context=ctx), [0, 0], Base.Event()
    enqueue(_ -> wait(gate), stream)
    copyto!(host, a; stream)
    @async notify(gate)
    @test Array(copyto!(similar(a), host)) == [1, 2]
end

@testset "each caller hears of its own failure, once" begin
    ctx = Context("host"; private=true)
    stream, fail, a = Stream(ctx), Kernel(ctx, FAIL, "fail"), FerryArray{Int32}(undef, 4; context=ctx)

    gate = Base.Event()
    enqueue(_ -> wait(gate), stream) # So another thread waits for the context.
    fail(Out(a); blocks=1, threads=1, stream)
    @async notify(gate)
    @test_throws "FERRY_ERR_KERNEL" synchronize(ctx)
    @test synchronize(stream) === nothing

    # A task on this thread syncs the context while the launch is waiting.
    gate = Base.Event()
    enqueue(_ -> wait(gate), stream, a)
    thief = @async begin
        notify(gate)
        GF.ferry_ctx_sync(ctx)
    end
    @test_throws "FERRY_ERR_KERNEL" fail(Out(a); blocks=1, threads=1)
    @test fetch(thief) == GF.FERRY_ERR_KERNEL

    # Another thread does, and then a host array is lent.
    fail(Out(a); blocks=1, threads=1, stream)
    sync = Libc.Libdl.dlsym(Libc.Libdl.dlopen(GF.LIBRARY), :ferry_ctx_sync)
    @test @threadcall(sync, Int32, (Ptr{Cvoid},), GF.address(ctx)) == GF.FERRY_ERR_KERNEL
    copyto!(a, Int32[1, 2, 3, 4]; stream)
    @test_throws "FERRY_ERR_KERNEL" synchronize(stream)
end
