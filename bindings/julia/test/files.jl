descriptors() = length(readdir("/proc/self/fd"))

on_each_device("arrays are converted to and from a file") do ctx, stream
    mktempdir() do folder
        path, row = joinpath(folder, "a file"), FerryArray{Float32}(undef, 2; context=ctx)
        stored = GF.wrap_file(path, Int16, (3, 2); offset=3, write=true, context=ctx)
        again = GF.wrap_file(path, Int16; offset=5, context=ctx)
        matrix = FerryArray(Int8[1 2 3; 4 5 6]; context=ctx)
        gated(stream) do
            copyto!(stored, matrix'; stream)
            flush(stored; stream)
            copyto!(row, view(again, 1:3:4); stream=Stream(ctx))
        end
        @test Array(row) == [2, 5]
        synchronize(stream)
        @test read(path) == [zeros(UInt8, 3); reinterpret(UInt8, Int16.(1:6))]
        @test GF.route(row, stored) == "file" && GF.stats(ctx).copied_file > 0
    end
end

@testset "an array in a file of the host's context is used without a pointer" begin
    mktemp() do path, io
        host = Context("host")
        write(io, "top", Int32.(1:6)) # Still in the stream's own buffer.
        a = GF.wrap_file(io, Int32, (2, 3); offset=3, context=host)
        @test position(io) == 27
        @test Array(GF.wrap_file(io, Int32, 1; context=host)) == [0] && filesize(io) == 31
        close(io)
        @test GF.isinfile(a) && GF.isinfile(view(a, 1, :)) && !isreadonly(a)
        @test a == [1 3 5; 2 4 6] && sum(a) == 21 && a[2, 2] == 4 && a[:, [3, 1]] == [5 1; 6 2]
        @test occursin("in a file", sprint(show, MIME("text/plain"), a))
        stored = IOBuffer()
        serialize(stored, a)
        for copied in (copy(a), transfer(a, host; share=true), deepcopy(a), deserialize(seekstart(stored)))
            @test copied == a && !GF.isinfile(copied) && !Base.mightalias(copied, a)
        end

        again = GF.wrap_file(path, Int32, 6; offset=3, context=host)
        @test isreadonly(again) && Base.mightalias(again, a) && !Base.mightalias(view(again, 1:2), view(a, :, 2))
        vec(a) .= view(again, 6:-1:1)
        fill!(view(a, 2, 2:3), 0)
        a[1] = 9
        flush(a)
        @test reinterpret(Int32, read(path)[4:27]) == [9, 5, 4, 0, 2, 0]
        @test_throws "FERRY_ERR_UNSUPPORTED" unsafe_wrap(Array, a)
        @test_throws "FERRY_ERR_READ_ONLY" fill!(again, 0)

        file = Base.Filesystem.open(path, Base.Filesystem.JL_O_RDWR)
        @test isreadonly(GF.wrap_file(file, UInt8; readonly=true, context=host))
        close(file)
        @test String(Array(GF.wrap_file(path, UInt8, 3; write=true, context=host))) == "top"
        open(io -> truncate(io, 10), path, "r+")
        @test_throws path Array(a)
        @test_throws "FERRY_ERR_IO" Array(a)
    end
end

@testset "mistakes with files name their cause" begin
    mktemp() do path, io
        write(path, "12345")
        @test_throws SystemError GF.wrap_file(path * " missing", UInt8)
        @test_throws "not a regular file" GF.wrap_file(dirname(path), UInt8)
        @test_throws "last 5 bytes are not a whole number of Int16" GF.wrap_file(path, Int16)
        @test_throws "past the end of a file of 5 bytes" GF.wrap_file(path, UInt8; offset=6)
        @test_throws "cannot be negative" GF.wrap_file(path, UInt8, 1; offset=-1)
        @test_throws "FERRY_ERR_RANGE" GF.wrap_file(path, Int16, 3)
        @test_throws "only bits types" GF.wrap_file(path, String)
        @test_throws "FERRY_ERR_INVALID" flush(FerryArray([1]))
        close(io)
        @test_throws "has been closed" GF.wrap_file(io, UInt8; offset=0)
        @test read(path, String) == "12345"
    end
end

@testset "a file counts towards a collection by its descriptor, not by its size" begin
    mktempdir() do folder
        path = joinpath(folder, "vast")
        open(io -> truncate(io, 1 << 36), path, "w")
        GC.gc()
        host, unseen, before, most = Context("host"), GF.UNSEEN_BYTES[], descriptors(), 0
        vast = GF.wrap_file(path, UInt8; context=host)
        @test length(vast) == 1 << 36 && GF.UNSEEN_BYTES[] - unseen < 1 << 26
        for index in 1:300
            GF.wrap_file(joinpath(folder, "$index"), UInt8, 1; write=true, context=host)
            most = max(most, descriptors() - before)
        end
        @test most < 200
    end
end

@testset "exit waits for the writes to a file, even if its array was freed" for free in (false, true)
    mktemp() do path, _
        # Host functions from libc, of which the package knows nothing, stand for a device that is busy at exit.
        script = """
            using GPUFerry
            ctx = Context("$(first(NAMES))")
            file = GPUFerry.wrap_file(ARGS[1], UInt8, 3; write=true, context=ctx)
            src, stream, gate = FerryArray(UInt8[1, 2, 3]; context=ctx), Stream(ctx), GPUFerry.new_semaphore()
            GPUFerry.ferry_stream_call(stream, cglobal(:sem_wait), gate, C_NULL, 0)
            GPUFerry.ferry_stream_call(stream, cglobal(:usleep), Ptr{Cvoid}(700_000), C_NULL, 0)
            atexit(() -> @ccall sem_post(gate::Ptr{Cvoid})::Cint)
            copyto!(file, src; stream)
            $free && GPUFerry.unsafe_free!(file)"""
        @test success(`$(Base.julia_cmd()) --project=$(Base.active_project()) -e $script $path`)
        @test read(path) == [1, 2, 3]
    end
end
