"""Bounds, poison, races, atomics, and programs that part ways."""

import inspect
import re

import pytest
import torch

pytest.importorskip("triton")

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from trueport.backends.triton.emulation import emulator
from trueport.backends.triton.launching import emulating
from trueport.backends.triton.log import FaultError


def faults(kernel, grid, *args, **settings):
    with emulating(**settings) as log:
        kernel[grid](*args)
    return [f"{each.kind}: {each.message}" for each in log.faults]


def place(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"test_emulator_memory.py:{first + [text in each for each in lines].index(True)}"


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.int32)


@pytest.fixture(params=["in step", "one by one"])
def _either_schedule(request, monkeypatch):
    if request.param == "one by one":
        monkeypatch.setattr(emulator, "_ELEMENTS", 1)


@triton.jit
def copy(x, y, shift, loaded, stored):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    values = tl.load(x + at + shift, mask=at < loaded)
    tl.store(y + at, values, mask=at < stored)


def test_a_stray_read_is_reported_and_gives_poison():
    x, y = torch.ones(10), torch.zeros(16)
    assert faults(copy, (2,), x, y, 0, 16, 16) == [
        "out-of-bounds-read: copy reads 6 elements past the end of x (fp32 [10]) at "
        + place(copy, "load(")
    ]
    assert y.isnan().tolist() == [False] * 10 + [True] * 6
    assert "reads 1 element before the start of x" in faults(copy, (1,), x, y, -1, 8, 8)[0]
    assert faults(copy, (2,), x, y, 0, 10, 10) == []
    assert "past the end of x (fp32 [0])" in faults(copy, (1,), torch.ones(0), y, 0, 8, 8)[0]


def test_a_stray_write_is_not_made_even_into_another_argument():
    both = torch.arange(32.0)
    x, y = both[16:], both[:12]
    assert faults(copy, (2,), x, y, 0, 16, 16) == []

    def own(tensor):
        return tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes

    both.copy_(torch.arange(32.0))
    (fault,) = faults(copy, (2,), x, y, 0, 16, 16, bounds=own)
    assert fault.startswith("out-of-bounds-write: copy writes 4 elements past the end of y")
    assert both.tolist() == [*range(16, 28), *range(12, 32)]


def test_masked_lanes_hold_poison():
    x, y = torch.ones(8), torch.zeros(3, 8)
    for poison in range(3):
        assert faults(copy, (1,), x, y[poison], 0, 4, 8, poison=poison) == []
    assert y[0, 4:].isnan().all()
    assert y[1:, 4:].tolist() == [[24576] * 4, [0] * 4]
    assert (y[:, :4] == 1).all()


@triton.jit
def from_table(table, y):
    x = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(y + tl.program_id(0), tl.sum(tl.load(x + tl.arange(0, 4))))


def test_a_table_of_addresses():
    tensors, y = [torch.ones(4), torch.arange(4.0), torch.ones(3)], torch.zeros(3)
    (fault,) = faults(from_table, (3,), torch.tensor([each.data_ptr() for each in tensors]), y)
    assert "1 element past the end of a tensor given by its address (fp32 [3])" in fault
    assert y[:2].tolist() == [4, 6]


@triton.jit
def as_words(x, y, shift):
    tl.store(y, tl.load((x + shift).to(tl.pointer_type(tl.int32))))


def test_a_pointer_may_change_its_type_but_must_be_aligned():
    x, y = torch.arange(8, dtype=torch.uint8), zeros(1)
    assert faults(as_words, (1,), x, y, 4) == []
    assert y.item() == 0x07060504
    with pytest.raises(FaultError, match="misaligned"):
        faults(as_words, (1,), x, y, 2)


@triton.jit
def through_descriptors(source, pair):
    target = tl.make_tensor_descriptor(pair[0], [6, 4], [4, 1], [4, 4])
    row = tl.program_id(0) * 4
    target.store([row, 0], source.load([row, 0]) * pair[1])


def test_descriptors_and_tuples():
    x, y = torch.ones(5, 4), torch.ones(6, 4)
    source = TensorDescriptor.from_tensor(x, [4, 4])
    assert faults(through_descriptors, (2,), source, (y, 3.0)) == []
    assert y[:, 0].tolist() == [3, 3, 3, 3, 3, 0]


@triton.jit
def steps_to_one(number):
    if number == 1:
        return 0
    steps = 0
    while number != 1:
        number = number // 2 if number % 2 == 0 else 3 * number + 1
        steps += 1
    return steps


@triton.jit
def parting(even, odd):
    program = tl.program_id(0) + tl.num_programs(0) * tl.program_id(1)
    if program % 5 == 4:
        return
    total = tl.zeros([2], tl.int32)
    for number in range(program, 0, -2):
        total += steps_to_one(number) * tl.arange(1, 3)
    out = even if program % 2 == 0 else odd
    tl.store(out + program * 2 + tl.arange(0, 2), total)


@pytest.mark.usefixtures("_either_schedule")
def test_programs_that_part_ways():
    steps = [0, 0, 1, 7, 2, 5, 8, 16, 3, 19, 6, 14]
    out = [zeros(12, 2), zeros(12, 2)]
    assert faults(parting, (4, 3), *out) == []
    for program in range(12):
        total = sum(steps[program::-2]) * (program % 5 != 4)
        assert out[program % 2][program].tolist() == [total, 2 * total]


@triton.jit
def share(x, y, WAY: tl.constexpr):
    program = tl.program_id(0)
    if WAY == "lost update":
        old = tl.load(x)
        tl.store(x, old + 1)
    elif WAY == "last one wins":
        tl.store(x, program)
    elif WAY == "a neighbour's result":
        tl.store(x + program, 7)
        tl.store(y + program, tl.load(x + (program + 1) % 4))
    elif WAY == "cleared too late":
        if program == 3:
            tl.store(x, 100)
        tl.atomic_add(x, 1)
    elif WAY == "an unfinished sum":
        tl.atomic_add(x, 1)
        tl.store(y + program, tl.load(x))
    elif WAY == "lanes":
        tl.store(x + program + tl.zeros([2], tl.int32), tl.arange(0, 2))
    elif WAY == "in place":
        tl.store(x + program, tl.load(x + program) + 1)
        tl.store(x + program, tl.load(x + program) * 2)
    elif WAY == "the same value":
        tl.store(x, 7)
        tl.store(y + program, tl.load(x))
    elif WAY == "no change":
        tl.store(y + program, tl.load(x + (program + 1) % 4))
        tl.store(x + program, 0)
    elif WAY == "a look first":
        if tl.load(x) < program:
            tl.atomic_max(x, program)
    elif WAY == "the last to finish":
        tl.store(y + program, program + 1)
        if tl.atomic_add(x, 1) == 3:
            tl.store(x + 1, tl.sum(tl.load(y + tl.arange(0, 4))))
            tl.store(x, 0)


RACES = "lost update", "last one wins", "a neighbour's result", "cleared too late"
SAFE = "in place", "the same value", "no change", "a look first", "the last to finish"


@pytest.mark.usefixtures("_either_schedule")
@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("way", [*RACES, "an unfinished sum", "lanes", *SAFE])
def test_races_show_in_any_order(way, backwards):
    found = faults(share, (4,), zeros(4), zeros(4), way, backwards=backwards)
    assert bool(found) == (way not in SAFE)
    assert all(each.startswith("race: share has a race on x (int32 [4])") for each in found)


def test_a_race_names_both_lines_and_programs():
    (fault,) = faults(share, (4,), zeros(4), zeros(4), "lost update")
    lines = place(share, "old = "), place(share, "old + 1")
    pattern = r"program (\d) reads an element at {}, and program (?!\1)\d writes it at {}$"
    assert re.search(pattern.format(*lines), fault)


def test_two_arguments_race_on_one_storage():
    x = torch.arange(17.0)
    assert faults(copy, (2,), x[1:], x, 0, 16, 16)[0].startswith("race")


def test_the_order_of_programs():
    for backwards, last in (False, 3), (True, 0):
        faults(share, (4,), x := zeros(4), x, "last one wins", backwards=backwards)
        assert x[0] == last


@triton.jit
def locked(lock, total):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total, tl.load(total) + tl.program_id(0))
    tl.atomic_xchg(lock, 0)


@triton.jit
def barriers(count, x, expected):
    program = tl.program_id(0)
    for phase in range(1, 3):
        tl.store(x + phase * 4 + program, tl.sum(tl.load(x + phase * 4 - 4 + tl.arange(0, 4))))
        tl.atomic_add(count, 1)
        while tl.load(count, volatile=True) < phase * expected:
            pass


def test_locks_and_barriers():
    assert faults(locked, (20,), zeros(1), total := zeros(1), backwards=True) == []
    assert total == 190
    x = zeros(12) + 1
    assert faults(barriers, (4,), zeros(1), x, 4) == []
    assert x[8:].tolist() == [16] * 4
    with pytest.raises(RuntimeError, match="never ends"):
        faults(barriers, (4,), zeros(1), x, 5)


@triton.jit
def scatter(out, index, x, found, UPDATE: tl.constexpr, KEEPS: tl.constexpr):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    old = UPDATE(out + tl.load(index + at), tl.load(x + at), mask=at < 30)
    if KEEPS:
        tl.store(found + at, old, mask=at < 30)


@pytest.mark.parametrize(
    ("update", "meaning", "dtype", "keeps"),
    [
        (tl.atomic_add, torch.add, torch.float32, False),
        (tl.atomic_add, torch.add, torch.bfloat16, True),
        (tl.atomic_add, torch.add, torch.int32, True),
        (tl.atomic_max, torch.maximum, torch.float32, False),
        (tl.atomic_min, torch.minimum, torch.int64, True),
        (tl.atomic_and, torch.bitwise_and, torch.int32, False),
        (tl.atomic_or, torch.bitwise_or, torch.int32, False),
        (tl.atomic_xor, torch.bitwise_xor, torch.int32, True),
        (tl.atomic_xchg, lambda old, new: new, torch.int32, True),
    ],
)
def test_lanes_of_an_atomic_take_turns(update, meaning, dtype, keeps):
    torch.manual_seed(0)
    index, x = torch.randint(5, (32,)), (torch.randn(32) * 50).to(dtype)
    out, found = torch.full((5,), -7, dtype=dtype), torch.zeros_like(x)
    expected = out.clone()
    assert faults(scatter, (4,), out, index, x, found, update, keeps) == []
    for at in range(30):
        assert not keeps or found[at] == expected[index[at]]
        expected[index[at]] = meaning(expected[index[at]], x[at])
    assert out.equal(expected)


@triton.jit
def flagged(flag, x):
    if tl.program_id(0) == 0:
        tl.atomic_poll(flag, 1)
        tl.store(x, tl.load(x + 1) + tl.atomic_load(flag))
    else:
        tl.store(x + 1, 5)
        tl.atomic_store(flag, 1)


@pytest.mark.skipif(not hasattr(tl, "atomic_poll"), reason="this Triton cannot poll")
def test_polling_for_a_later_program():
    assert faults(flagged, (2,), zeros(1), x := zeros(2)) == []
    assert x.tolist() == [6, 5]
