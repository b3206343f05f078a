@testset "another process reads and writes shared views" begin
    arrays = map(NAMES) do name
        ctx, pinned = Context(name), startswith(name, "opencl")
        pinned && @test_throws "FERRY_BUFFER_PINNED" FerryArray{Int32}(undef, 4; context=ctx, shareable=true)
        FerryArray(Int32[1 2 3; 4 5 6]; context=ctx, stream=Stream(ctx), pinned, shareable=true)
    end
    shared = [GF.share(view(a, 2, 3:-1:2)) for a in arrays]
    script = """
        using GPUFerry
        for shared in read!(stdin, Vector{GPUFerry.Shared{Int32,1}}(undef, $(length(shared))))
            a = FerryArray(shared)
            copyto!(a, Array(a) .* Int32(10))
        end"""
    child = open(`$(Base.julia_cmd()) --project=$(Base.active_project()) -e $script`, "w", stdout)
    write(child, shared)
    close(child.in)
    @test success(child)
    for (a, ticket) in zip(arrays, shared)
        @test Array(a) == [1 2 3; 4 50 60]
        GF.unsafe_free!(a)
        @test_throws "stale" FerryArray(ticket)
    end
    @test_throws "FERRY_BUFFER_SHAREABLE" GF.share(FerryArray([1]; context=Context("host")))
end
