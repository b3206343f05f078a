"""JAX, on a real GPU."""

import os

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, compiled, need_gpu_library

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or it takes most of the GPU.
jax = need_gpu_library("jax")
jnp = jax.numpy
if jax.default_backend() != "gpu":
    pytest.skip("this JAX has no CUDA", allow_module_level=True)


@pytest.fixture
def cuda():
    return gf.Context("cuda:0")


@pytest.mark.parametrize("name", ["bool", "uint8", "int32", "float16", "float32", "complex64"])
def test_types_go_both_ways(cuda, name):
    expected = (np.arange(120) % 7).astype(name).reshape(4, 5, 6)
    imported = gf.from_dlpack(jnp.asarray(expected))
    assert imported.context == cuda
    assert_same(imported[1:, ::2].T, expected[1:, ::2].T)
    assert_same(np.asarray(jnp.from_dlpack(cuda.to_device(expected))), expected)


def test_bfloat16_converts_as_in_jax(cuda):
    wide = jnp.asarray(np.random.default_rng(1).normal(size=1000).astype(np.float32))
    narrow = wide.astype(jnp.bfloat16)
    assert jnp.array_equal(jnp.from_dlpack(cuda.to_device(wide, dtype=gf.bfloat16)), narrow)
    assert_same(cuda.to_device(narrow, dtype=np.float32), np.asarray(narrow.astype(jnp.float32)))


def test_our_work_follows_what_jax_has_queued(cuda):
    shift = jnp.roll(jnp.eye(1024), 1, axis=1)
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 200, lambda _, y: y @ shift, x))
    slow(shift).block_until_ready()  # That compiles it.
    with cuda.stream().auto_synchronize() as stream:
        result = cuda.to_device(slow(jnp.eye(1024)), stream).copy_to_host(stream=stream)
    assert_same(result, np.roll(np.eye(1024, dtype=np.float32), 200, axis=1))


def test_jax_follows_what_we_have_queued(cuda):
    count, stream = 1 << 22, cuda.stream()
    add1, array = compiled(cuda), cuda.to_device(np.zeros(count, np.int32))
    for _ in range(50):
        add1[count // 256, 256, stream](array, gf.In(array), np.uint64(count))
    assert np.unique(jnp.from_dlpack(array) + 1).tolist() == [51]
