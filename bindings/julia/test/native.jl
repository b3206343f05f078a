on_each_device("native handles can be adopted again") do ctx, stream
    (; name, driver) = GF.device(ctx)
    a = FerryArray([1, 2, 3]; context=ctx)
    GF.bypass_pool!(a)
    @test sum(UInt, GF.native(view(a, 2:3))) == sum(UInt, GF.native(a)) + 8
    alias = GF.adopt_array(Int, ctx, GF.native(a)[1], (2,); owner=a)
    fill!(alias, 5; stream)
    @test Array(a) == [5, 5, 3]
    @test isreadonly(GF.adopt_array(Int, ctx, GF.native(a)[1], (2,); readonly=true))

    @test GF.is_cuda_primary(Context(name)) == (driver == "cuda")
    if driver == "cuda"
        @test GF.adopt_cuda(GF.native(ctx)) == GF.context_of_cuda_pointer(GF.native(a)[1]) == ctx
    elseif driver == "opencl"
        @test GF.adopt_opencl(GF.native(ctx)) == ctx
    elseif driver == "hsa"
        @test GF.adopt_hsa(GF.native(ctx)) == Context(name)
    end
    if driver in ("cuda", "opencl")
        adopted = GF.adopt_stream(ctx, GF.native(stream); owner=stream)
        @test GF.native(adopted) == GF.native(stream)
    else
        @test_throws "FERRY_ERR_UNSUPPORTED" GF.native(stream)
    end

    @test !GF.bracket(() -> GF.isdone(record(a)), stream, a)
    @test_throws "out of cheese" GF.bracket(() -> error("out of cheese"), stream, Out(a))
    @test_throws "FERRY_ERR_INTERNAL" Array(a)
end

@testset "an owner is rooted until the library is done" begin
    freed = Ref(false)
    a = apart() do
        host = watched([1, 2], freed)
        GF.adopt_array(Int, Context("host"), pointer(host), (2,); owner=host)
    end
    GF.sweep_loans(), GC.gc()
    @test !freed[] && Array(a) == [1, 2]
    GF.unsafe_free!(a)
    @test collected(freed)
end
