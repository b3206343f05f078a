collected(flag) = eventually(() -> (GF.sweep_loans(); GC.gc(); flag[]))

# Marks the moment when the collector frees the elements of `host`.
watched(host, flag) = (finalizer(_ -> flag[] = true, GF.locate(host).storage); host)

@testset "host arrays stay rooted while in flight, and no longer" begin
    uses = Any[(a, host, stream) -> copyto!(a, host; stream),
               (a, host, stream) -> copyto!(host, a; stream),
               (a, host, stream) -> copyto!(a, view(host, 4:-1:1); stream),
               (a, host, stream) -> copyto!(view(host, 4:-1:1), a; stream),
               (a, host, stream) -> copyto!(a, GF.wrap(host; context=context(a), pinned=true); stream)]
    flags, arrays, gate = Ref{Bool}[], Any[], Base.Event()
    for name in NAMES
        stream = Stream(Context(name; private=true))
        enqueue(_ -> wait(gate), stream)
        for use in uses
            push!(flags, Ref(false)), push!(arrays, FerryArray([7, 7, 7, 7]; context=context(stream)))
            apart(() -> (use(arrays[end], watched([7, 7, 7, 7], flags[end]), stream); nothing))
        end
        if name == "host"
            add = Kernel(context(stream), ADD, "add"; options=["-DSTEP=0"])
            push!(flags, Ref(false))
            apart(() -> add(arrays[end], watched([7], flags[end]), UInt64(1); blocks=1, threads=1, stream))
        end
    end
    GC.gc(), GF.sweep_loans(), GC.gc()
    @test !any(getindex, flags)
    notify(gate)
    @test all(a -> Array(a) == [7, 7, 7, 7], arrays)
    @test eventually(() -> (GF.sweep_loans(); GC.gc(); all(getindex, flags)))
end

@testset "loans do not pile up without a sync" begin
    stream = Stream(Context("host"))
    a = FerryArray{UInt8}(undef, 1 << 20; stream)
    synchronize(stream)
    before = length(GF.LOANS)
    for (size, copies, most) in ((1, 500, 65), (1 << 20, 5, 1))
        for _ in 1:copies
            copyto!(a, zeros(UInt8, size); stream)
            eventually(() -> pending(stream) == 0)
        end
        @test length(GF.LOANS) <= before + most
    end
end

on_each_device("running out of memory collects garbage and tries again") do ctx, stream
    GF.memory_limit!(ctx, 1 << 20)
    all_of_it() = FerryArray{UInt8}(undef, 1 << 20; context=ctx)
    src = FerryArray(ones(UInt8, 1 << 20); context=Context("host"))
    for allocate in (all_of_it, () -> transfer(src, ctx; stream))
        apart(() -> (all_of_it(); nothing))
        @test apart(() -> length(allocate())) == 1 << 20
        synchronize(stream)
    end
end

@testset "arrays that are garbage do not pile up" begin
    ctx, size = Context(first(NAMES); private=true), 16 << 20
    steps = Any[copy, u -> GF.readonly(similar(u)), _ -> FerryArray{UInt8}(undef, size; context=ctx, pinned=true)]
    for step in steps
        u, most = FerryArray{UInt8}(undef, size; context=ctx), 0
        for _ in 1:32
            u = step(u)
            most = max(most, GF.stats(ctx).in_use_bytes, GF.stats(ctx).pinned_bytes)
        end
        @test size <= most <= 20size
    end
end

@testset "small shareable arrays and private contexts that are garbage do not pile up" begin
    ctx = Context("host")
    descriptors() = length(readdir("/proc/self/fd"))
    before, most = descriptors(), 0
    for _ in 1:400
        FerryArray{UInt8}(undef, 1; context=ctx, shareable=true)
        most = max(most, descriptors() - before)
    end
    @test most < 200

    freed = Threads.Atomic{Int}(0)
    foreach(_ -> finalizer(_ -> Threads.atomic_add!(freed, 1), Context("host"; private=true)), 1:40)
    @test freed[] >= 20
end

@testset "memory that is in use stays out, until it is freed" begin
    ctx = Context("host"; private=true)
    GF.memory_limit!(ctx, 1 << 20)
    holder = Ref{Any}(nothing)
    apart(() -> (holder[] = view(FerryArray{UInt8}(undef, 1 << 20; context=ctx), 1:1); nothing))
    @test_throws "FERRY_ERR_OUT_OF_MEMORY" FerryArray{UInt8}(undef, 1 << 20; context=ctx)
    holder[] = nothing # It is old by now, so only a full collection finds it.
    a = FerryArray{UInt8}(undef, 1 << 20; context=ctx)
    @test GF.stats(ctx).in_use_bytes == 1 << 20
    GF.unsafe_free!(a), GF.unsafe_free!(a)
    @test GF.stats(ctx).in_use_bytes == 0
    @test_throws "has been freed" a[1]
    @test length(FerryArray{UInt8}(undef, 1 << 20; context=ctx)) == 1 << 20
    GF.trim!(ctx)
end

on_each_device("finalizers run in any order, and wait for nothing") do ctx, stream
    a, got = FerryArray([1, 2]; context=ctx), [0, 0]
    done = gated(stream) do
        copyto!(got, a; stream)
        done = record(stream)
        foreach(finalize, (ctx, stream, a.buffer))
        @test !GF.isdone(done)
        done
    end
    synchronize(done)
    @test got == [1, 2]
end

@testset "threads share a context, and the collector runs meanwhile" begin
    @testset for name in NAMES
        ctx = Context(name)
        tasks = map(1:4) do id
            Threads.@spawn all(1:25) do round
                stream, got = Stream(ctx), zeros(Int, 64)
                copyto!(got, transfer(FerryArray(fill(id + round, 64); stream), ctx; stream); stream)
                round == 5id && GC.gc(false)
                synchronize(stream)
                all(==(id + round), got)
            end
        end
        @test all(fetch, tasks)
    end
end
