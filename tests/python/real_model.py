"""distilbert/distilgpt2 from Hugging Face, whose path is in FERRY_MODEL_FILE, against the safetensors package."""

import os
import subprocess
import sys
from pathlib import Path

import gpuferry as gf
import numpy as np
import pytest
from safetensors import safe_open
from support import DRIVERS

MODEL = os.environ["FERRY_MODEL_FILE"]


@pytest.fixture
def output(tmp_path):
    """pytest would keep these large files."""
    yield tmp_path / "saved.safetensors"
    (tmp_path / "saved.safetensors").unlink(missing_ok=True)


def assert_bits(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert np.array_equal(got.view(np.uint8), expected.view(np.uint8))


def test_it_is_loaded_and_saved_bit_for_bit(ctx, output):
    weights, stream = gf.open_safetensors(MODEL), ctx.stream()
    loaded = {name: ctx.to_device(tensor, stream) for name, tensor in weights.items()}
    gf.save_safetensors(output, loaded, stream, metadata=weights.metadata)
    stream.synchronize()
    with safe_open(MODEL, "np") as original, safe_open(output, "np") as saved:
        assert len(weights) > 50 and sorted(weights) == original.keys() == saved.keys()
        assert weights.metadata == original.metadata() == saved.metadata()
        for name, tensor in loaded.items():
            assert_bits(tensor.copy_to_host(), expected := original.get_tensor(name))
            assert_bits(saved.get_tensor(name), expected)
    del loaded, tensor
    ctx.trim()


def test_the_sharding_example(output):
    example = Path(__file__).resolve().parents[2] / "examples/load_sharded.py"
    subprocess.run([sys.executable, example, MODEL, output, DRIVERS[0], DRIVERS[-1]], check=True)
    with safe_open(MODEL, "np") as original:
        for name, tensor in gf.open_safetensors(output).items():
            assert_bits(tensor.copy_to_host(), original.get_tensor(name).astype(gf.bfloat16))
