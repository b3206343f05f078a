import gpuferry as gf
import pytest

pytest.register_assert_rewrite("support", "stream_rules")

from support import DRIVERS  # noqa: E402


@pytest.fixture(scope="session", params=DRIVERS)
def ctx(request):
    return gf.Context(request.param)


@pytest.fixture(scope="session", params=DRIVERS, ids=lambda name: f"other {name}")
def other(request):
    """A context that is never `ctx`."""
    return gf.Context(request.param, private=True)


@pytest.fixture(scope="session")
def host():
    return gf.Context("host")


@pytest.fixture(params=["blocking", "queued"])
def stream(request, ctx):
    """A `stream` argument. Call ctx.synchronize() before looking at host memory."""
    return ctx.stream() if request.param == "queued" else None
