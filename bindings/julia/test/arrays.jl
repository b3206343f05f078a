struct Particle
    place::NTuple{3,Float32}
end
Base.convert(::Type{Particle}, n::Int) = Particle((n, 2n, 3n))

on_each_device("arrays come back as they went") do ctx, stream
    for host in (rand(Float32, 3, 4), fill(2.5f0), zeros(Float32, 0, 3), Particle[1, 2, 3])
        a = FerryArray(host; context=ctx)
        @test (size(a), eltype(a), context(a), sizeof(a)) == (size(host), eltype(host), ctx, sizeof(host))
        @test Array(a) == host
    end
    a = FerryArray{Float32}(undef, 2, 3; stream, zeroed=true)
    @test Array(a) == zeros(2, 3)
    @test similar(a, Int, 4) isa FerryArray{Int,1} && context(similar(a)) == ctx
    for copied in (copy(a), deepcopy(a), FerryArray(a))
        fill!(copied, 1)
        @test context(copied) == ctx && Array(a) == zeros(2, 3)
    end

    pinned = FerryArray{Float32}(undef, 2, 3; context=ctx, pinned=true)
    fill!(pinned, 7; stream)
    synchronize(pinned, In)
    @test GF.ispinned(pinned) && !GF.ispinned(a)
    @test GC.@preserve pinned unsafe_wrap(Array, view(pinned, :, 3)) == [7, 7]
end

on_each_device("views read and write what Base's do") do ctx, stream
    host = reshape(collect(1:60), 3, 4, 5)
    a = FerryArray(host; context=ctx)
    for indices in ((:, :, 2), (2, 4:-2:1, :), (3:-1:1, 2:3, 5), (1:0, :, 1), (5:7:50,), (:, 2, 3, 1), (2, 2, 2))
        part, expected = view(a, indices...), view(host, indices...)
        @test part isa FerryArray
        @test Array(part) == expected
        copyto!(part, copyto!(expected, rand(Int, size(expected))); stream)
        synchronize(stream)
        @test Array(a) == host
    end
    fill!(view(view(a, 2:3, :, 4), 2:-1:1, 2:2:4), -1; stream)
    host[2:3, 2:2:4, 4] .= -1
    @test Array(a) == host

    particles = FerryArray(Particle[1, 2, 3]; context=ctx)
    @test Array(view(particles, 3:-2:1)) == Particle[3, 1]
    @test Array(fill!(particles, 4)) == Particle[4, 4, 4]
end

@testset "it is an AbstractArray" begin
    host = reshape(collect(1:12), 3, 4)
    a = FerryArray(host; context=Context("host"))
    @test (a[2, 3], a[5], a[end, end], a[CartesianIndex(1, 2)], sum(a)) == (8, 5, 12, 4, 78)
    @test a[2:3, 1] isa FerryArray && a[2:3, 1] == 2:3
    @test a[[3, 1], 2] == view(a, [3, 1], 2) == [6, 4]
    @test view(a, 1:2, :)[2:3] == vec(view(a, 1:2, :))[2:3] == [2, 4]
    @test Array(a') == host' && Array(permutedims(a)) == host' && Array(reshape(a, 2, :)) == reshape(host, 2, :)
    @test Array(reinterpret(Int32, a)) == reinterpret(Int32, host)
    for x in (a, host)
        x[1, 1] = 0
        x[2] = -2
        x[3, 2:4] = [7, 8, 9]
        x[1:2, 4] .= 5
        x[:, 2] .= view(x, 3:-1:1, 2)
    end
    @test Array(a) == host
    @test startswith(repr("text/plain", a), "3×4 FerryArray{Int64, 2} in Context(\"host\"):\n")
    @test repr(a) == repr(host)

    @test_throws BoundsError view(a, 1:4, 1)
    @test_throws BoundsError a[13]
    @test_throws DimensionMismatch reshape(a, 5, 2)
    @test_throws DimensionMismatch a[:, 1] = [1, 2]
    @test_throws "only bits types" FerryArray(["text"])
    @test_throws "invalid dimensions" FerryArray{Int}(undef, -1)
    @test_throws "invalid dimensions" FerryArray{Int}(undef, 2^32, 2^32)
    @test_throws "FERRY_ERR_READ_ONLY" GF.readonly(a)[1] = 1
    @test synchronize(GF.readonly(a)) === nothing
end
