import ctypes

import pytest


@pytest.fixture(scope="module")
def simulated():
    """PyTorch's code runs over the simulated CUDA driver."""
    import simulated_torch

    with pytest.MonkeyPatch.context() as monkeypatch:
        simulated_torch.install(monkeypatch)
        yield simulated_torch
    text = ctypes.create_string_buffer(4096)
    assert simulated_torch.sim.ferry_sim_take_violations(text, ctypes.c_size_t(len(text))) == 0, text.value.decode()
