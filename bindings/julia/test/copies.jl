on_each_device("copies cross to every context") do from, _
    host = reshape(collect(1:6), 2, 3)
    a = FerryArray(host; context=from)
    for name in NAMES
        to = Context(name; private=true)
        stream = Stream(to)
        b = transfer(a, to; stream)
        @test context(b) == to && Array(b) == host
        @test Array(transfer(a', to)) == host'
        @test Array(copyto!(FerryArray{Float32}(undef, 3, 2; stream), a'; stream)) == host'
        GF.copy_batch!([view(b, :, 1) => view(a, :, 3), view(b, :, 3) => view(a, :, 1)]; stream)
        @test Array(b) == host[:, 3:-1:1]
        @test Array(copyto!(b, a)) == host
    end
    shared = transfer(a, from; share=true)
    fill!(a, 9)
    @test Array(shared) == fill(9, 2, 3)
    @test GF.route(shared, a) == (GF.device(from).name == "host" ? "host" : "device")
end

@testset "copyto! does what Base's does" begin
    ctx = Context(first(NAMES); private=true)
    device(x) = FerryArray(x; context=ctx)
    parts = Any[x -> x, x -> view(x, 1:2:3, :), x -> view(x, 4:-1:1, 2:3), x -> view(x, :, 2), transpose,
                x -> PermutedDimsArray(x, (2, 1)), x -> view(x, [1, 3], :)]
    pairs = zip(parts[[1, 1, 2, 3, 5, 6, 6, 7, 1, 1]], parts[[2, 5, 3, 4, 1, 1, 4, 3, 7, 6]])
    for stream in (nothing, Stream(ctx)), (of_dst, of_src) in pairs
        before, src = rand(Int, 4, 4), rand(Int, 4, 4)
        expected = copy(before)
        for (index, value) in enumerate(of_src(src))
            of_dst(expected)[index] = value
        end
        for (dst, from) in ((device(before), src), (copy(before), device(src)), (device(before), device(src)))
            to, part = of_dst(dst), of_src(from)
            to isa FerryArray || part isa FerryArray || continue
            @test copyto!(to, part; stream) === to
            stream === nothing || synchronize(stream)
            @test Array(dst) == expected
        end
    end
    a = device([1, 2, 3, 4, 5])
    @test Array(copyto!(a, 2, a, 1, 3)) == [1, 1, 2, 3, 5]
    @test Array(copyto!(a, 4, [7, 8, 9], 2, 2)) == [1, 1, 2, 8, 9]
    @test copyto!([0, 0, 0], 2, a, 4, 2) == [0, 8, 9]
    @test Array(copyto!(a, 11:12)) == [11, 12, 2, 8, 9]
    @test copyto!(Any[0, 0], view(a, 1:2)) == [11, 12]
    @test_throws BoundsError copyto!(a, zeros(Int, 6))
    @test_throws BoundsError copyto!(a, 4, [7, 8, 9], 1, 3)
    @test_throws "FERRY_ERR_CONTEXT_MISMATCH" copyto!(a, a; stream=Stream(Context("host")))
    @test_throws "must be contiguous" GF.copy_batch!([view(a, 1:2:3) => view(a, 1:2)])
    @test_throws DimensionMismatch GF.copy_batch!([a => view(a, 1:2)])
end

@testset "conversions are Julia's unless unchecked" begin
    ctx = Context(first(NAMES); private=true)
    for T in (Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Float32, Float64)
        extremes = T <: Integer ? [typemin(T), typemax(T)] : [floatmin(T), -floatmax(T)]
        @test Array{ComplexF64}(FerryArray(extremes; context=ctx)) == Float64.(extremes)
    end
    @test Array(FerryArray{ComplexF32}([1.5 - 2im]; context=ctx)) == [1.5 - 2im]
    narrow = FerryArray{Int8}([1, 2]; context=ctx)
    @test_throws InexactError copyto!(narrow, FerryArray([3, 300]; context=ctx))
    @test Array(narrow) == [1, 2]
    @test Array(copyto!(narrow, FerryArray([3, 300]; context=ctx); unchecked=true)) == [3, 44]
end
