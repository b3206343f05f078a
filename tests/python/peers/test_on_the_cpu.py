"""PyTorch, JAX, Arrow, pandas and Polars, with their arrays on the host."""

import gpuferry as gf
import numpy as np
import pytest
from support import DRIVERS, FP8, assert_same, assert_same_floats, fp8_edges, need

torch, jnp, pa, pd, pl = map(need, ["torch", "jax.numpy", "pyarrow", "pandas", "polars"])


def without_storage(tensor):
    """As FSDP leaves a parameter between steps."""
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [
    lambda: torch.tensor([1 + 2j]).conj(),
    lambda: torch.tensor([1 + 2j]).conj().imag,
    lambda: [torch.tensor([1 + 2j]).conj().imag],
    lambda: torch.ones(2, requires_grad=True),
    lambda: torch.ones(2).to_sparse(),
    lambda: torch.ones(2, device="meta"),
    lambda: without_storage(torch.ones(9)),
    lambda: without_storage(torch.ones(9)[5:]),
    lambda: torch._efficientzerotensor(2),
    lambda: torch._to_functional_tensor(torch.ones(2)),
    lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8),
    lambda: torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])),
])
def test_a_tensor_whose_memory_is_not_its_values_is_refused(host, make):
    with pytest.raises(BufferError):
        host.to_device(make())


def test_bfloat16_is_the_same_type_everywhere(host):
    array = host.to_device([1.5, -2], dtype=gf.bfloat16)
    assert torch.from_dlpack(array).tolist() == jnp.asarray(array).tolist() == [1.5, -2]
    for theirs in torch.tensor([1.5, -2], dtype=torch.bfloat16), jnp.array([1.5, -2], jnp.bfloat16):
        assert_same(host.to_device(theirs), array)


@pytest.mark.parametrize("name", FP8)
def test_fp8_goes_both_ways_through_dlpack(host, name):
    codes = np.arange(256, dtype=np.uint8)
    array = host.to_device(codes).view(name)
    tensor, immutable = torch.from_dlpack(array), jnp.from_dlpack(array)
    assert tensor.dtype == getattr(torch, name) and immutable.dtype == array.dtype
    for theirs in tensor, immutable:
        back = gf.from_dlpack(theirs)
        assert back.dtype == array.dtype
        assert_same(back.view(np.uint8), codes)
    gf.from_dlpack(tensor)[3] = 2
    assert float(tensor[3]) == float(array[3]) == 2


@pytest.mark.parametrize("name", FP8)
def test_fp8_has_pytorchs_values(ctx, name):
    """From every bfloat16 and float16, which hold every tie, and from the floats on either side of those."""
    theirs, bits = getattr(torch, name), torch.arange(1 << 16).to(torch.int16)
    edges = torch.from_numpy(fp8_edges(name, np.float32))
    sources = [edges, edges.to(torch.float16), edges.to(torch.bfloat16)]
    sources += [bits.view(torch.float16), bits.view(torch.bfloat16)] if ctx.device.name == "host" else []
    for source in sources:
        assert_same_floats(ctx.to_device(source).to(ctx, dtype=name), source.to(theirs).float().numpy())
    every = torch.arange(256).to(torch.uint8).view(theirs)
    assert_same_floats(ctx.to_device(every).to(ctx, dtype="f4"), every.float().numpy())


def test_tensors_are_indices_and_ends_of_indexed_copies_and_batches(ctx):
    table, out = torch.arange(12.0).reshape(4, 3), torch.zeros(3, 3, dtype=torch.bfloat16)
    array = ctx.to_device(table)
    for index in torch.tensor([3, -4]), torch.tensor([[1]], dtype=torch.int32), [torch.tensor(2)], jnp.array([1, 1]):
        assert_same(array[index], table.numpy()[np.asarray(index)])
    for index in torch.tensor([True] * 4), torch.tensor([1.0]), [torch.tensor(True)]:
        with pytest.raises(IndexError, match="must hold integers"):
            array[index]
    gf.copy_indexed(out, torch.tensor([2, 0]), array, pa.array([1, 3]))
    assert out.tolist() == [[9, 10, 11], [0, 0, 0], [3, 4, 5]]
    gf.copy_batch([(array[0], out[0]), (out[1], array[0]), (table[1], table[2])])
    assert out[1].tolist() == [9, 10, 11] and table[1].tolist() == [6, 7, 8]


@pytest.mark.skipif("opencl:0" not in DRIVERS, reason="there is no OpenCL device")
def test_pytorch_is_refused_opencl_memory_unless_it_asks_for_a_copy():
    array = gf.Context("opencl:0").to_device([1, 2])
    for consume in torch.from_dlpack, torch.as_tensor:
        with pytest.raises(BufferError, match="OpenCL"):
            consume(array)
    assert torch.from_dlpack(array, copy=True).tolist() == torch.from_dlpack(array, device="cpu").tolist() == [1, 2]
    with pytest.raises(RuntimeError):  # It calls the deleter, and leaves the capsule unused.
        torch.from_dlpack(array.__dlpack__(max_version=(1, 0)))
    assert_same(array, [1, 2])


@pytest.mark.parametrize("make", [lambda: jnp.ones(2), lambda: jnp.ones(2, jnp.bfloat16), lambda: pa.array([1.0, 1.0])])
def test_immutable_arrays_stay_so(host, make):
    theirs = make()
    for write in host.to_device([5, 6]).copy_to_host, lambda x: gf.asarray(x).copy_to_device(5):
        with pytest.raises(gf.ReadOnlyError):
            write(theirs)
    assert np.asarray(theirs).tolist() == [1, 1]


@pytest.mark.parametrize("make", [
    lambda: pa.array([True, False, True])[1:],
    lambda: pa.array([1, 2], pa.timestamp("ms")),
    lambda: pa.chunked_array([[1], [2, 3]]),
    lambda: pa.array([5, 6, 5]).dictionary_encode(),
    lambda: pa.table({"a": [1, 2], "b": [3, 4]}),
    lambda: pl.Series([[1, 2]], dtype=pl.Array(pl.Int64, 2)),
    lambda: pl.DataFrame({"a": [1, 2], "b": [3, 4]}),
    lambda: jnp.array([1, -2], jnp.int4),
    lambda: jnp.array([1.5, -2], jnp.float8_e4m3b11fnuz),
    lambda: pd.Series([1.0, np.nan]),
    lambda: pd.Series([1.0, np.nan]).array,
    lambda: pd.Series([1.0, np.nan], dtype="Sparse[float]"),
    lambda: pd.Series([1, 2], dtype="Int64"),
    lambda: pd.DataFrame({"mask": [1, 2], "null_count": [3, 4]}),
])
def test_what_lacks_dlpack_is_read_as_numpy_does(ctx, make):
    assert_same(ctx.to_device(make()), np.asarray(make()))


@pytest.mark.parametrize("make, way_out", [
    (lambda: pa.array([1, None]), "fill_null"),
    (lambda: pa.array([1, None], pa.timestamp("s")), "fill_null"),
    (lambda: pa.chunked_array([[1.0], [None]]), "fill_null"),
    (lambda: pa.DictionaryArray.from_arrays([0, 1], [1, None]), "fill_null"),
    (lambda: pa.table({"a": [1, 2], "b": [3, None]}), "fill_null"),
    (lambda: pa.RunEndEncodedArray.from_arrays([1, 2], [1, None]), "fill_null"),
    (lambda: pa.FixedShapeTensorArray.from_storage(pa.fixed_shape_tensor(pa.int32(), [2]),
                                                   pa.array([[1, None]], pa.list_(pa.int32(), 2))), "fill_null"),
    (lambda: pl.Series([[1, None]], dtype=pl.Array(pl.Int64, 2)), "fill_null"),
    (lambda: pl.DataFrame({"a": [{"x": 1}, {"x": None}]}), "fill_null"),
    (lambda: pd.Series(pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays([0, 1], [1, None]))), "fill"),
    (lambda: [pa.array([1, None])], "fill_null"),
    (lambda: pd.Series([1, None], dtype="Int64"), "fillna"),
    (lambda: pd.Categorical([1, None]), "fillna"),
    (lambda: pd.DataFrame({"a": pd.array([1.5, None], "Float64")}), "fillna"),
])
def test_missing_values_are_refused(host, make, way_out):
    with pytest.raises(ValueError, match=f"missing values.*{way_out}"):
        host.to_device(make())


def test_an_arrow_buffer_is_bytes(host):
    values = np.array([1.5, -2], np.float32)
    for buffer in pa.py_buffer(values.tobytes()), memoryview(pa.py_buffer(values.tobytes())):
        assert_same(host.to_device(buffer, dtype="f4"), values)


def test_a_table_of_mixed_columns_takes_the_wanted_type(host):
    table = pd.DataFrame({"a": [1.5, 2], "b": [True, False], "c": pd.array([3, 4], "Int64")})
    assert_same(host.to_device(table, dtype="f4"), np.array([[1.5, 1, 3], [2, 0, 4]], np.float32))
    with pytest.raises(TypeError, match="Python objects.*dtype="):
        host.to_device(table)


def test_the_scalars_of_pandas_and_arrow_keep_their_values(host):
    time = "2020-01-01T00:00:00.000000999"
    times = pd.Series(pd.to_datetime([time], utc=True))
    for source in times, list(times), times[0]:
        assert (host.to_device(source, dtype="M8[ns]") == np.datetime64(time)).all()
    assert_same(host.to_device(list(pa.array([0.0, 2])), dtype=bool), [False, True])
    with pytest.raises(ValueError, match="missing value"):
        host.to_device(pa.scalar(None, pa.float64()), dtype=bool)


def test_a_state_dict_goes_both_ways_with_the_safetensors_package(tmp_path, ctx, stream):
    package, matrix = need("safetensors.torch"), torch.arange(24).reshape(4, 6)
    state = {name: matrix.to(getattr(torch, name)) for name in ["bool", "int64", "float16", "bfloat16", *FP8]}
    package.save_file(state, tmp_path / "theirs")
    gf.save_safetensors(tmp_path / "ours", {name: tensor.T for name, tensor in state.items()}, stream)
    ctx.synchronize()
    opened, loaded = gf.open_safetensors(tmp_path / "theirs"), package.load_file(tmp_path / "ours")
    for name, tensor in state.items():
        filled = opened[name].copy_to_host(torch.empty_like(tensor))
        for got in torch.from_dlpack(opened[name]), filled, loaded[name].T:
            assert got.dtype == tensor.dtype and torch.equal(got.float(), tensor.float())
