@testset "devices and contexts" begin
    @test split(get(ENV, "FERRY_TEST_DEVICES", "host"), ',') ⊆ NAMES
    @test sum(driver.device_count for driver in GF.drivers()) == length(NAMES)
    @test GF.version() == pkgversion(GPUFerry)
    for described in devices()
        @test GF.device(Context(described.name)) == described
    end
    @test Context() == Context(GF.device(Context()).name)
    @test length(Set([Context("host"), Context("HOST"), Context("host"; private=true)])) == 2
    @test repr(Stream(Context("host"))) == "Stream(Context(\"host\"))"
    @test_throws ["cuda:99", "FERRY_ERR_NO_DEVICE"] Context("cuda:99")
    @test_throws ArgumentError Context("host\0")
end
