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

    if GF.device(ctx).driver == "opencl"
        set = Kernel(ctx, codeunits("kernel void set(global long *out) { *out = 5; }"), "set"; kind=:native)
        set(Out(view(a, 1:1)); blocks=1, threads=1)
        @test a[1] == 5
    end
end
