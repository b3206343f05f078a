"""safetensors and .npy files as they come, against the safetensors package and NumPy."""

import io
import json
import os
import pickle
import re
import zipfile

import gpuferry as gf
import numpy as np
import pytest
from gpuferry._safetensors_header import _TYPES
from support import assert_same, need

safetensors, reference = need("safetensors"), need("safetensors.numpy")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my modèl"


def noise(shape, dtype):
    """Every bit pattern, NaNs included."""
    dtype = np.dtype(getattr(gf, dtype, dtype) if isinstance(dtype, str) else dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    data = np.random.default_rng(size).integers(2 if dtype.kind == "b" else 256, size=size, dtype="u1")
    return np.ndarray(shape, dtype, data)


def assert_bits(got, expected):
    got = np.asarray(got)
    assert (got.shape, got.dtype, got.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())


def entry(dtype="U8", shape=(4,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def with_header(header):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(range(8))


EVERY_KIND = {f'{name} {shape} 层 "\\\0:🙂': noise(shape, name)
              for name in _TYPES.values() for shape in [(), (0, 3), (3,), (5, 1, 7)]}


def test_we_read_what_the_package_writes(path, ctx, stream):
    reference.save_file(EVERY_KIND, path, {"step": "7", "ключ": "a: b"})
    weights = gf.open_safetensors(path)
    assert weights.metadata == {"step": "7", "ключ": "a: b"} and weights.keys() == EVERY_KIND.keys()
    for name, tensor in weights.items():
        assert tensor.readonly
        assert_bits(ctx.to_device(tensor, stream), EVERY_KIND[name])


def test_the_package_reads_what_we_write(path, ctx, stream):
    gf.save_safetensors(path, {name: ctx.to_device(tensor) for name, tensor in EVERY_KIND.items()}, stream,
                        metadata={"é": ""})
    ctx.synchronize()
    data = path.read_bytes()
    assert dict(safetensors.deserialize(data)) == dict(safetensors.deserialize(reference.save(EVERY_KIND)))
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata() == {"é": ""}
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    assert all((start + header[name]["data_offsets"][0]) % tensor.itemsize == 0 for name, tensor in EVERY_KIND.items())


@pytest.mark.parametrize("count", [0, 20_000])
def test_no_tensor_and_many(path, count):
    tensors = {str(number): np.int32([number]) for number in range(count)}
    gf.save_safetensors(path, tensors)
    assert reference.load_file(path) == tensors
    assert {name: tensor.copy_to_host() for name, tensor in gf.open_safetensors(path).items()} == tensors


def test_opening_reads_only_the_header(path):
    reference.save_file({"w": np.zeros(1 << 20)}, path)
    ctx = gf.Context("host", private=True)
    assert gf.open_safetensors(path, context=ctx)["w"][5:].context == ctx
    assert 0 < ctx.stats().copied["file"] < 1000


@pytest.mark.parametrize("size", [0x17B, 0x280, 0x4B50], ids=["like JSON", "like a pickle", "like a zip"])
@pytest.mark.parametrize("padding", [b" ", b"\0", b"\n"])
def test_an_odd_but_sound_header(path, size, padding):
    header = {"late": entry("I32", [], [3, 7]), "__metadata__": None, "none": entry("F64", [0], [4, 4]),
              "early": {"more": 1, **dict(reversed(entry("U8", [3], [0, 3]).items()))}}
    path.write_bytes(with_header(json.dumps(header).encode().ljust(size, padding)))
    weights = gf.open_safetensors(path)
    assert {name: tensor.copy_to_host().tolist() for name, tensor in weights.items()} == {
        "late": 0x06050403, "none": [], "early": [0, 1, 2]}


def test_a_type_that_we_lack_leaves_the_others_usable(path):
    path.write_bytes(with_header({"odd": entry("F4", [8]), "w": entry(offsets=[4, 8])}))
    weights = gf.open_safetensors(path)
    assert list(weights) == ["odd", "w"] and "odd" in weights and weights.get("x") is None and len(weights) == 2
    assert_same(weights["w"], np.uint8([4, 5, 6, 7]))
    pytest.raises(gf.UnsupportedError, weights.__getitem__, "odd").match("'odd' of .*modèl.*'F4'")
    pytest.raises(gf.UnsupportedError, list, weights.items())
    with pytest.raises(TypeError):
        weights["x"] = 1


def test_shards_in_hugging_faces_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "a snapshot"
    blobs.mkdir()
    (snapshot / "sub").mkdir(parents=True)
    reference.save_file({"a": np.int8([1]), "c": np.int8([3]), "unlisted": np.int8([9])}, blobs / "0")
    reference.save_file({"b": np.int8([2]), "c": np.int8([9])}, blobs / "1")
    index = {"metadata": {"total_size": 3}, "weight_map": {"a": "one", "b": "sub/two", "c": "./one"}}
    (blobs / "2").write_text(json.dumps(index, indent=2))
    for number, name in enumerate(["one", "sub/two", "index.json"]):
        (snapshot / name).symlink_to(blobs / str(number))
    weights = gf.open_safetensors(snapshot / "index.json")
    assert {name: int(tensor[0]) for name, tensor in weights.items()} == {"a": 1, "b": 2, "c": 3}
    assert weights.metadata == {"total_size": 3}


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("data.pkl", b"")
    return data.getvalue()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def index_of(shard):
    return json.dumps({"weight_map": {"w": shard}}).encode()


def npy(header, version=1, data=bytes(8)):
    text = header if isinstance(header, bytes) else repr({"descr": "<i4", "fortran_order": False, **header}).encode()
    return b"\x93NUMPY" + bytes([version, 0]) + len(text).to_bytes(2 if version == 1 else 4, "little") + text + data


NEITHER = [
    (b"", "empty"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
    *((pickle.dumps(Trap(), protocol), "pickle") for protocol in range(2, 6)),
    (zipped(), "zip archive"),
    (b"<!DOCTYPE html>", "web page"),
    (b"\xff" * 50, "not a"),
]
ONE = json.dumps(entry()).encode()
BAD_SAFETENSORS = [
    (npy({"shape": ()}), "open_npy"),
    ((100_000_001).to_bytes(8, "little") + b"{}", "100 MB"),
    (with_header(b"[]"), "not a JSON object"),
    (with_header(b" []"), "not a JSON object"),
    (with_header(b"{,}"), "not valid JSON"),
    (with_header(b'{"\xff": 1}'), "utf-8"),
    (with_header(b'{"w":' + b"[" * 1_000_000), "nested too deeply"),
    (with_header(b'{"w":%s,"\\u0077":%s}' % (ONE, ONE)), "duplicate key 'w'"),
    (with_header(b'{"w":{"dtype":"I8",%s}' % ONE[1:]), "duplicate key 'dtype'"),
    (with_header({"__metadata__": {"a": 1}}), "__metadata__"),
    (with_header({"a": entry(), "b": entry(offsets=[3, 7])}), "'a'.*overlap.*'b'"),
    (with_header({"a": entry(), "b": entry("F4")}), "overlap"),
    *((with_header({"w": entry(offsets=offsets)}), "past the end") for offsets in ([5, 9], [2**70, 2**70 + 4])),
    *((with_header({"w": entry(offsets=pair)}), "no range") for pair in ([4, 0], [-4, 0], [0.0, 4], [0], [0, 4, 4])),
    *((with_header({"w": each}), "not a dtype, a shape") for each in (1, {}, entry(dtype=[]), entry(shape=4))),
    *((with_header({"w": entry(shape=shape)}), "whole numbers") for shape in ([-2, -2], [4.0], [True, 4], [[4]])),
    *((with_header({"w": entry(shape=shape, offsets=[0, 0])}), "too large") for shape in ([2**32] * 2, [0, 2**70])),
    (with_header({"w": entry(shape=[9] * 100_000)}), "100000 dimensions"),
    (with_header({"w": entry("F32")}), "16 bytes"),
    (b'{"model_type": "gpt2"}', "weight_map"),
    (b'{"weight_map": {"w": "a"', "not valid JSON"),
    (b'{"weight_map": {"w": "a", "w": "b"}}', "duplicate key"),
    (index_of(1), "weight_map"),
    (index_of("/shard"), "absolute"),
    *((index_of(shard), r"'\.\.'") for shard in ("../shard", "a/../../shard")),
    *((index_of(shard), "no name") for shard in ("", "a\0", "\ud800")),
    (index_of("my modèl"), "too large"),
]
BAD_NPY = [
    (npy({"shape": (1,), "descr": "|O"}, data=pickle.dumps(Trap())), "never unpickled"),
    (npy({"shape": (1,), "descr": [("a", "|O")]}), "never unpickled"),
    (npy({"shape": ()}, 4), "version is 4.0"),
    (npy({"shape": (2**40,) * 2}), "truncated"),
    (npy({"shape": (9,) * 65}), "65 dimensions"),
    *((npy({"shape": shape}), "no array") for shape in [(-1,), (0, 2**62), (0, 2**70)]),
    *((npy(header), "damaged") for header in [{}, {"shape": 1}, {"shape": (), "descr": "x"}, b"(" * 9999, b"-" * 9999,
                                              b"exit()", b"'"]),
    (npy(b"\xff", 3), "damaged"),
    (b"\x93NUMPY\2\0\xff\xff\xff\xff", "too large"),
]
BAD_FILES = [(opener, *case) for opener, cases in [(gf.open_safetensors, BAD_SAFETENSORS), (gf.open_npy, BAD_NPY)]
             for case in NEITHER + cases]


@pytest.mark.parametrize("opener, data, cause", BAD_FILES, ids=[f"{f.__name__} {cause}" for f, _, cause in BAD_FILES])
def test_a_bad_file_is_named_with_the_cause(path, opener, data, cause):
    path.write_bytes(data)
    message = str(pytest.raises(gf.FileFormatError, opener, path).value)
    assert repr(str(path)) in message and len(message) < 1000
    assert re.search(cause, message.replace(str(path), ""))


@pytest.mark.parametrize("opener, data", [
    (gf.open_safetensors, with_header({"w": entry(shape=[8], offsets=[0, 8])})), (gf.open_npy, npy({"shape": (2,)})),
], ids=["safetensors", "npy"])
def test_a_file_cut_anywhere_is_truncated(path, opener, data):
    for size in range(1, len(data)):
        path.write_bytes(data[:size])
        pytest.raises(gf.FileFormatError, opener, path).match("modèl.*truncated")


@pytest.mark.parametrize("opener", [gf.open_file, gf.open_npy, gf.open_safetensors])
def test_only_a_regular_file_is_opened(path, opener):
    pytest.raises(FileNotFoundError, opener, path).match("modèl")
    pytest.raises(IsADirectoryError, opener, path.parent).match(path.parent.name)
    os.mkfifo(path)
    pytest.raises(gf.InvalidArgumentError, opener, path).match("modèl' is a pipe")


def test_a_shard_that_is_missing_or_lacks_its_tensor(path):
    path.write_bytes(index_of("part"))
    pytest.raises(FileNotFoundError, gf.open_safetensors, path).match("modèl' names a missing shard.*part")
    reference.save_file({}, path.with_name("part"))
    pytest.raises(gf.FileFormatError, gf.open_safetensors, path).match("modèl.*'w' in the shard 'part', which lacks")


PADDED = np.dtype([("a", "u1"), ("b", ">f8", 2), ("c", [("d", "S3")])], align=True)
NPY_TYPES = ["?", "i1", "u8", "f2", "c16", "g", ">i2", ">c8", "M8[ns]", "S5", "V3", "i1,>i4", PADDED, [("层", "i2")],
             [(f"field {number}", "u1") for number in range(3500)]]


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("dtype", NPY_TYPES, ids=lambda dtype: str(dtype)[:20])
def test_npy_both_ways(path, host, dtype):
    whole = noise((3, 4, 5), dtype)
    views = [whole.T, whole, whole[::-1, 1:, ::2], whole[0, 0, 0, ...], whole[:0]]
    for array in views[:1] if whole.itemsize > 1000 else views:
        np.save(expected := io.BytesIO(), array)
        path.write_bytes(expected.getvalue())
        opened = gf.open_npy(path)
        assert_same_fields(opened.copy_to_host(), array)
        for source in array, opened:
            gf.save_npy(path, source)
            loaded = np.load(path, max_header_size=10**6)
            assert_same_fields(loaded, array)
            assert path.read_bytes()[:8] == expected.getvalue()[:8] and np.isfortran(loaded) == np.isfortran(array)


def assert_same_fields(got, expected):
    assert got.dtype == expected.dtype
    for name in expected.dtype.names or [...]:
        assert_bits(got[name], expected[name])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", [">f4", [("é\\", ">i2"), ("b", "f4")]], ids=["big-endian", "record"])
def test_each_npy_version_loads_on_a_device_and_is_saved_from_it(path, ctx, stream, version, dtype):
    array = np.arange(12).reshape(3, 4).astype(dtype).T
    with path.open("wb") as file:
        np.lib.format.write_array(file, array, version)
    loaded = ctx.to_device(gf.open_npy(path)[1:], stream)
    gf.save_npy(path, loaded, stream)
    ctx.synchronize()
    assert_same(np.load(path), array[1:])


def test_an_index_may_start_with_a_byte_order_mark(tmp_path):
    gf.save_safetensors(tmp_path / "shard", {"a": np.arange(3)})
    (tmp_path / "index.json").write_text('{"weight_map": {"a": "shard"}}', encoding="utf-8-sig")
    assert gf.open_safetensors(tmp_path / "index.json")["a"].copy_to_host().tolist() == [0, 1, 2]
