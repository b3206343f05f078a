"""Numba's CUDA arrays, on a real GPU."""

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, need_gpu_library

numba_cuda = need_gpu_library("numba.cuda")
if not numba_cuda.is_available():
    pytest.skip("Numba cannot use CUDA here", allow_module_level=True)


def test_arrays_go_both_ways():
    cuda, expected = gf.Context("cuda:0"), np.arange(1 << 20, dtype=np.float32).reshape(1024, 1024)
    theirs = numba_cuda.stream()
    array = gf.asarray(numba_cuda.to_device(expected, stream=theirs)[::2])
    assert array.context == cuda
    assert_same(array, expected[::2])

    ours = cuda.to_device(expected, cuda.external_stream(theirs))
    assert_same(numba_cuda.as_cuda_array(ours).copy_to_host(), expected)
