const ADD = """
FERRY_KERNEL void add(FERRY_GLOBAL int64_t *dst, FERRY_GLOBAL const int64_t *src, uint64_t n) {
  uint64_t i = ferry_global_id(0) + ferry_global_id(1) * ferry_block_size(0) * ferry_block_count(0);
  if (i < n && src[i] < 0) ferry_fail(42);
  if (i < n) dst[i] = src[i] + STEP;
}"""

on_each_device("kernels") do ctx, stream
    add = try
        Kernel(ctx, ADD, "add"; options=["-DSTEP=10"])
    catch failure
        failure.status == GF.FERRY_ERR_UNSUPPORTED && get(ENV, "CI", "") != "true" || rethrow()
        println("SKIPPED: ", failure.message)
        return
    end
    @test context(add) == ctx
    a, got = FerryArray{Int}(undef, 3; context=ctx), zeros(Int, 4)
    add(Out(a), In([1, 2, 3]), UInt64(3); blocks=(1, 2), threads=2, stream)
    add(view(a, 2:3), view(a, 2:3), UInt64(2); blocks=1, threads=2, stream)
    add(Out(view(got, 2:4)), In(a), UInt64(3); blocks=2, threads=2)
    @test got == [0, 21, 32, 33]

    launch(arguments...; threads=2) = add(arguments...; blocks=1, threads)
    @test_throws ["42", "FERRY_ERR_KERNEL"] launch(a, In([-1]), UInt64(1))
    @test_throws "FERRY_ERR_INVALID" launch(a, a, UInt64(1); threads=GF.max_threads(add) + 1)
    @test_throws "FERRY_ERR_INVALID" launch(a)
    @test_throws "must be contiguous" launch(view(a, 1:2:3), a, UInt64(1))
    @test_throws "must be a strided array" launch(a, 1:3, UInt64(1))
    @test_throws "of a bits type" launch(a, a, "1")
    @test_throws "none negative" launch(a, a, UInt64(1); threads=-1)
    @test_throws "no_such_name" Kernel(ctx, ADD, "add"; options=["-DSTEP=no_such_name"])

    @test [values(p) for p in GF.parameters(add)] ==
          [("dst", Int64, true, false, 0), ("src", Int64, true, true, 0), ("n", UInt64, false, false, 8)]
    @test_throws ["(src)", "int64", "an array of Float64"] launch(a, In([1.0]), UInt64(1))
    @test_throws ["(dst)", "an array of Particle"] launch(reinterpret(Particle, a), a, UInt64(1))
    @test_throws ["(n)", "uint64", "a value of Float64"] launch(a, a, 1.0)
    copyto!(a, [21, 22, 23])
    launch(reinterpret(UInt64, a), In(reinterpret(Int, [1.0])), 1)
    @test a[1] == reinterpret(Int, 1.0) + 10

    pairs = FerryArray([(1, 2)]; context=ctx)
    launch(reinterpret(reshape, Int, pairs), In(isdefined(Core, :Memory) ? Memory{Int}([3, 4]) : [3, 4]), 2)
    @test pairs[1] == (13, 14)

    guard = GF.wrap(got; context=ctx, readonly=true)
    launch(got, In([(1, 2)]), 2)
    @test Array(guard) == [11, 12, 32, 33]
    @test_throws "FERRY_ERR_READ_ONLY" launch(guard, got, 2)

    bytes = FerryArray{UInt8}(undef, 16; context=ctx, zeroed=true)
    odd = reinterpret(Int, view(bytes, 2:9))
    launch(odd, odd, 1)
    @test Array(odd) == [10]
    bump = Kernel(ctx, "FERRY_KERNEL void bump(FERRY_GLOBAL void *p) { ++*(FERRY_GLOBAL int64_t *)p; }", "bump")
    @test_throws "argument 1 is misaligned" bump(odd; blocks=1, threads=1)
    bump(view(a, 2:2); blocks=1, threads=1)
    @test a[2] == 23

    if GF.device(ctx).driver == "opencl"
        set = Kernel(ctx, codeunits("kernel void set(global long *out) { *out = 5; }"), "set"; kind=:native)
        set(Out(view(a, 1:1)); blocks=1, threads=1)
        @test a[1] == 5
    end
end
