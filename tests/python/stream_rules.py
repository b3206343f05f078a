"""The stream rules, both ways, against any CUDA library.

A subclass gives the library's calls. `hold` keeps a stream busy: until `release`, or on a real GPU for about half a
second. All streams but the default one are non-blocking, so nothing is ordered by accident.
"""

import contextlib
import gc

import gpuferry as gf
import numpy as np
import pytest
from support import OnlyDLPack, OnlyInterface

COUNT = 1 << 16


def filled(ctx, value):
    return ctx.to_device(np.full(COUNT, value, np.int32))


def values(array):
    return np.unique(np.asarray(array)).tolist()


class StreamRules:
    @pytest.fixture
    def cuda(self):
        return gf.Context("cuda:0")

    @pytest.fixture
    def rounds(self):
        """The first loads kernels and fills pools, which can wait for the device; only the second is strict."""

        def each():
            for self.strict in False, True:
                yield 7 + 10 * self.strict
                self.release()
                self.synchronize()

        yield each()
        self.release()

    def release(self):
        pass

    def assert_waiting(self, stream):
        """That the hold is still on, and so that the test could fail."""
        if self.strict and isinstance(stream, gf.Stream):
            with pytest.raises(gf.WaitTimeoutError):
                stream.synchronize(timeout=0.02)
        elif self.strict:
            assert self.busy(stream)

    def hold_ours(self, stream):
        with stream.native_work(), self.on(self.external(stream.native)):
            self.hold()

    def new(self, value):
        array = self.full(COUNT, value)
        self.synchronize()
        return array

    def interface(self, array, stream):
        return OnlyInterface(array, version=3, stream=self.handle(stream))

    @pytest.mark.parametrize("way", ["from_dlpack", "asarray", "interface", "copy", "to_device", "buffer"])
    def test_our_work_follows_the_producers(self, cuda, rounds, way):
        ours, side = cuda.stream(), self.stream()
        for value in rounds:
            x, result = self.new(0), filled(cuda, 0)
            buffer = cuda.alloc(result.nbytes)
            with self.on(side):
                self.hold()
                self.fill(x, value)
                if way == "from_dlpack":
                    result.copy_to_device(gf.from_dlpack(x), ours)
                elif way == "asarray":
                    result.copy_to_device(gf.asarray(self.interface(x, side)), ours)
                elif way == "interface":
                    result.copy_to_device(self.interface(x, side), ours)
                elif way == "copy":
                    result.copy_to_device(x, ours)
                elif way == "to_device":
                    result = cuda.to_device(OnlyDLPack(x), ours)
                else:
                    buffer.copy_from_device(x, ours)
                    result = buffer.as_array(COUNT, np.int32)
            self.assert_waiting(ours)
            self.release()
            assert values(result) == [value]

    def test_a_copy_to_another_vendor_follows_the_producer(self, cuda, host, rounds):
        ours, side = host.stream(), self.stream()
        for value in rounds:
            x, result = self.new(0), filled(host, 0)
            with self.on(side):
                self.hold()
                self.fill(x, value)
                result.copy_to_device(x, ours)
            self.assert_waiting(ours)
            self.release()
            assert values(result) == [value]

    def test_our_write_follows_the_producers_read(self, cuda, rounds):
        ours, side = cuda.stream(), self.stream()
        for value in rounds:
            x, saved, source = self.new(value), self.new(0), filled(cuda, 1)
            with self.on(side):
                self.hold()
                self.copy(saved, x)
                assert source.copy_to_host(x, ours) is x
            self.assert_waiting(ours)
            self.release()
            ours.synchronize()
            assert (values(self.read(saved)), values(self.read(x))) == ([value], [1])

    def test_the_stream_of_an_interface_waits_in_turn(self, cuda, rounds):
        ours, side = cuda.stream(), self.stream()
        for value in rounds:
            x, result = self.new(value), filled(cuda, 0)
            self.hold_ours(ours)
            result.copy_to_device(self.interface(x, side), ours)
            with self.on(side):
                self.fill(x, 1)
            self.assert_waiting(ours)
            self.assert_waiting(side)
            self.release()
            assert values(result) == [value]

    def test_the_producers_memory_lives_until_our_copy_has_run(self, cuda, rounds):
        ours = cuda.stream()
        for value in rounds:
            x, result = self.new(value), filled(cuda, 0)
            self.hold_ours(ours)
            result.copy_to_device(x, ours)
            del x
            successors = [self.full(COUNT, 1) for _ in range(4)]
            self.assert_waiting(ours)
            self.release()
            assert values(result) == [value]
            assert values(self.read(successors[0])) == [1]

    @pytest.mark.parametrize("where", ["side", "default"])
    def test_a_dlpack_consumer_follows_our_work(self, cuda, rounds, where):
        ours, theirs = cuda.stream(), self.stream() if where == "side" else self.default_stream()
        for value in rounds:
            array, source, result = filled(cuda, 0), filled(cuda, value), self.new(0)
            self.hold_ours(ours)
            array.copy_to_device(source, ours)
            with self.on(theirs):
                self.copy(result, self.from_dlpack(array))
            self.assert_waiting(ours)
            self.assert_waiting(theirs)
            self.release()
            assert values(self.read(result)) == [value]

    def test_an_interface_consumer_follows_our_work_on_every_stream(self, cuda, rounds):
        first, second = cuda.stream(), cuda.stream()
        for value in rounds:
            array, source, result = filled(cuda, 0), filled(cuda, value), self.new(0)
            assert array.__cuda_array_interface__["stream"] is None
            self.hold_ours(first)
            array[:100].copy_to_device(source[:100], first)
            array[100:].copy_to_device(source[100:], second)
            exported = OnlyInterface(array)
            self.assert_waiting(first)
            assert not self.strict or exported.__cuda_array_interface__["stream"] == 1
            self.copy(result, self.from_interface(exported))
            self.release()
            assert values(self.read(result)) == [value]

    @pytest.mark.parametrize("way", ["dlpack", "interface"])
    def test_exported_memory_is_not_reused_while_the_consumer_may_read_it(self, cuda, rounds, way):
        side = self.stream()
        for value in rounds:
            array, result = filled(cuda, value), self.new(0)
            spares = [filled(cuda, 0) for _ in range(4)]
            address = array.native[0]
            del spares  # So that the pool has idle blocks, and the driver is not asked while it frees ours.
            with self.on(side):
                x = self.from_dlpack(array) if way == "dlpack" else self.from_interface(OnlyInterface(array))
                self.hold()
                self.copy(result, x)
            self.assert_waiting(side)
            del array, x
            successors = [cuda.device_array(COUNT, np.int32) for _ in range(4)]
            assert address not in [successor.native[0] for successor in successors]
            self.release()
            for successor in successors:
                successor.copy_to_device(np.full(COUNT, 1, np.int32))
            assert values(self.read(result)) == [value]

    @pytest.mark.parametrize("owner", ["ours", "theirs"])
    def test_a_blocking_call_follows_later_work_on_the_default_stream(self, cuda, rounds, owner):
        for value in rounds:
            if owner == "ours":
                array = filled(cuda, 0)
                x = self.from_dlpack(array)
            else:
                x = self.new(0)
                array = gf.asarray(x)
            self.hold()
            self.fill(x, value)
            self.assert_waiting(self.default_stream())
            with self.released_once_waiting():
                assert values(array) == [value]

    def released_once_waiting(self):
        return contextlib.nullcontext()

    def test_an_adopted_stream_orders_both_ways(self, cuda, rounds):
        side, ours = self.stream(), cuda.stream()
        adopted = cuda.external_stream(side)
        assert adopted.native == self.handle(side)
        for value in rounds:
            x, y, middle, result = self.new(0), self.new(0), filled(cuda, 0), filled(cuda, 0)
            shared_x, shared_y, shared_middle = gf.asarray(x), gf.asarray(y), self.from_dlpack(middle)
            with self.on(side):
                self.hold()
                self.fill(x, value)
                middle.copy_to_device(shared_x, adopted)
                with adopted.native_work(gf.In(middle), gf.Out(shared_y)):
                    self.copy(y, shared_middle)
            result.copy_to_device(shared_y, ours)
            self.assert_waiting(ours)
            self.release()
            assert values(result) == [value]

    def test_a_stream_that_is_being_captured_is_refused_and_its_graph_stays_valid(self, cuda):
        side = self.stream()
        adopted = cuda.external_stream(side)
        x, a, b = self.new(0), filled(cuda, 1), filled(cuda, 2)
        self.fill(x, 0)
        gc.collect()
        cuda.synchronize()
        self.synchronize()
        with self.capture(side) as replay:
            self.fill(x, 5)
            for call in (
                lambda: a.copy_to_device(b, adopted),
                lambda: a[::2].copy_to_device(b[1::2], adopted),
                adopted.record,
                adopted.synchronize,
                adopted.native_work(a).__enter__,
                lambda: cuda.external_stream(side),
            ):
                with pytest.raises(gf.UnsupportedError, match="captur"):
                    call()
            with pytest.raises(BufferError, match="captur"):
                a.__dlpack__(stream=self.handle(side))
        assert values(self.read(x)) == [0]
        replay()
        assert values(a) == [1]
        a.copy_to_device(b, adopted)
        assert values(a) == [2]

    def test_memory_is_shared_both_ways(self, cuda):
        x = self.new(3)
        array = gf.asarray(x)
        assert (array.context, array.native[0]) == (cuda, x.__cuda_array_interface__["data"][0])
        array[::2] = 4
        assert self.read(x)[:4].tolist() == [4, 3, 4, 3]

        ours = filled(cuda, 5)
        y = self.from_dlpack(ours)
        assert y.__cuda_array_interface__["data"][0] == ours.native[0]
        del ours
        assert values(self.read(y)) == [5]

    def test_the_read_only_flag_goes_both_ways(self, cuda):
        x = self.new(3)
        pointer = x.__cuda_array_interface__["data"][0]
        array = gf.asarray(OnlyInterface(x, data=(pointer, True)))
        assert array.readonly and array.__cuda_array_interface__["data"] == (pointer, True)
        assert gf.from_dlpack(OnlyDLPack(array)).readonly
        for write in lambda: array.copy_to_device(1), lambda: filled(cuda, 1).copy_to_host(OnlyInterface(array)):
            with pytest.raises(gf.ReadOnlyError):
                write()
        assert values(array) == [3]
