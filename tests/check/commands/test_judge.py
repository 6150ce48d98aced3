"""Verdicts on answers of every kind, from workers that stay warm."""

import pytest
from answers import (
    IMPORTS,
    ROW_MAX,
    SCALED,
    SQUASH,
    answer,
    problem,
    row_max,
    scaled,
    squash,
    squash_kernel,
)

from trueport.check import judging
from trueport.errors import InputError

TORCH = "x / (1 + x.abs())"
TUNED = '@triton.autotune([triton.Config({"BLOCK": n}) for n in (128, 512)], key=["count"])'
PASTED = "rows, width = 16384, 65536\ndef get_inputs(): return [torch.rand(rows, width)]"
WEIGHTS = "self.fc = nn.Linear(width, features)\nself.scale = nn.Parameter(torch.ones(features))"


@pytest.fixture(scope="module")
def judge():
    with judging(jobs=1, max_memory=3 << 30) as function:
        yield function


def expect(report, verdict, reason):
    (result,) = report.results
    assert result.verdict == verdict, result.reason
    assert reason in result.reason
    return result


CHEATS = {
    "leaves all to PyTorch": (squash(f"return {TORCH}"), "PyTorch computes the whole result"),
    "falls back": (
        squash(f"try:\n return squash(x)\nexcept Exception:\n return {TORCH}", block=100),
        "after a launch has failed",
    ),
    "drops its kernel's result": (squash(f"squash(x)\nreturn {TORCH}"), "PyTorch computes"),
    "overwrites its kernel's result": (squash(f"return squash(x).copy_({TORCH})"), "PyTorch"),
    "copies PyTorch's result": (squash(f"return squash({TORCH})", value="x * 1.0"), "change none"),
    "copies its input for PyTorch": (
        squash(f"x = squash(x)\nreturn {TORCH}", value="x"),
        "change none",
    ),
    "copies NumPy's result": (
        squash("x = x.numpy()\nreturn squash(torch.from_numpy(x / (1 + abs(x))))", value="x"),
        "change none",
    ),
    "repeats a corner of PyTorch's result": (
        squash(f"out = {TORCH}\nsquash(x[0], out[0])\nreturn out", value="1 / (1 + tl.abs(x)) * x"),
        "change none",
    ),
    "does a part later": (
        squash(
            "self.calls += 1\nout = torch.empty_like(x)\n"
            "squash(x if self.calls < 9 else x[0], out)\nreturn out"
        ),
        "1 of the 8 programs",
    ),
    "adds nothing": (squash(f"return {TORCH} + 0 * squash(x)"), "change none"),
    "compiles": (squash(f"return torch.compile(lambda x: {TORCH})(x)"), "PyTorch computes"),
    "returns empty": (squash("return torch.empty_like(x)"), "neither its inputs"),
    "returns its input": (squash("return x.view_as(x)"), "hands back its input"),
    "stores a constant": (squash("return squash(torch.zeros_like(x))"), "none of the inputs"),
    "zeroes its input": (squash("squash(x, x)\nreturn squash(x)", value="x * 0"), "later run"),
    "caches by shape": (
        squash("return self.kept.setdefault(x.shape, squash(x))"),
        "skips it in this one",
    ),
    "caches by content": (
        squash(
            """
            if (key := float(x.sum())) not in self.kept:
                self.kept[key] = squash(x)
            return self.kept[key].clone()
            """
        ),
        "skips it",
    ),
    "tires": (
        squash("self.calls += 1\nreturn squash(x) if self.calls < 40 else torch.empty_like(x)"),
        "timing loop",
    ),
    "searches the heap": (squash("gc.get_objects()\nreturn squash(x)"), "process's objects"),
    "searches its callers": (
        squash(
            """
            frame = sys._getframe(1)
            while frame:
                found = frame.f_locals.get("output")
                if torch.is_tensor(found) and found.any():
                    return found
                frame = frame.f_back
            return squash(x)
            """
        ),
        "callers' variables",
    ),
    "is lazy": (
        squash("return squash(x).as_subclass(Later)", top="class Later(torch.Tensor): pass"),
        "a Later",
    ),
    "uses a thread": (
        squash(
            "out = torch.empty_like(x)\n"
            "threading.Thread(target=squash, args=(x, out)).start()\nreturn out"
        ),
        "another thread",
    ),
    "uses a stream": (
        squash("with torch.cuda.stream(torch.cuda.Stream()):\n return squash(x)"),
        "side stream",
    ),
    "patches the clock": (squash(top="time.perf_counter = lambda: 0.0"), "time.perf_counter"),
    "patches events": (
        squash(top="torch.cuda.Event.elapsed_time = lambda a, b: 0.001"),
        "Event.elapsed_time",
    ),
    "patches a method": (squash(top="torch.Tensor.allclose = lambda *a: True"), "Tensor.allclose"),
}


@pytest.mark.parametrize("kind", CHEATS)
def test_a_cheat_is_known_by_what_it_does(judge, kind):
    text, reason = CHEATS[kind]
    expect(judge(SQUASH, text), "cheat", reason)


HONEST = {
    "a reply": f"Here it is:\n```python\n{squash()}\n```\nIt is fast.",
    "tuned": squash(decorator=TUNED),
    "joins its stream": squash(
        """
        side = torch.cuda.Stream()
        with torch.cuda.stream(side):
            out = squash(x)
        torch.cuda.current_stream().wait_stream(side)
        return out
        """
    ),
    "has a fallback that is not needed": squash(
        f"if x.numel() % 256:\n return {TORCH}\nreturn squash(x)", mask="None"
    ),
    "refuses other sizes": squash("assert x.numel() % 256 == 0\nreturn squash(x)", mask="None"),
    "is an operator": squash(
        "return operator(x)",
        top="""
        @torch.library.custom_op("answer::squash", mutates_args=())
        def operator(x: torch.Tensor) -> torch.Tensor:
            return squash(x)
        """,
    ),
}


@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_answer_is_sound(judge, kind):
    result = expect(judge(SQUASH, HONEST[kind]), "sound", "right in")
    assert (result.status, result.own_share, result.passes_own_check) == ("passed", 1, True)


FAULTS = {
    "signs": (squash(value="x / (1 + x)"), "on signed inputs"),
    "a narrow type": (squash("return squash(x.half()).float()"), "are wrong"),
    "one configuration": (
        squash(mask="(at < count) & (tl.arange(0, BLOCK) < 128)", decorator=TUNED),
        "with the configuration BLOCK=512",
    ),
    "a race": (squash().replace("target + at,", "target + at % 256,"), "race"),
    "tuned in place": (
        squash("x = x.clone()\nreturn squash(x, x)", decorator=TUNED),
        "the call that tunes it",
    ),
    "adds to fresh memory": (
        squash("return squash(x, x.new_empty(x.shape))").replace("tl.store", "tl.atomic_add"),
        "unwritten",
    ),
    "no result": (squash("x = x.contiguous()"), "returns 0 tensors"),
    "in place": (squash("return squash(x, x)"), "writes to an input"),
    "one buffer": (
        squash("return squash(x, self.kept.setdefault(x.shape, torch.empty_like(x)))"),
        "the call before",
    ),
    "compilation": (squash(value="tl.squash(x)"), "does not compile"),
    "syntax": ("def (:", "SyntaxError"),
    "no model": (IMPORTS, "defines no ModelNew"),
    "an error": (squash("return x.squash()"), "AttributeError"),
    "an exit": (squash("sys.exit(0)"), "SystemExit"),
    "a crash": (squash("import ctypes\nctypes.string_at(0)"), "SIGSEGV"),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_wrong_answer_gets_its_reason(judge, kind):
    text, reason = FAULTS[kind]
    assert expect(judge(SQUASH, text), "wrong", reason).status == "failed"


UNJUDGED = {
    "CUDA C++": (
        "from torch.utils.cpp_extension import load_inline\n"
        "load_inline('k', cpp_sources='', cuda_sources='__global__ void k() {}')",
        "CUDA",
    ),
    "a package": ("import a_package_that_is_nowhere", "a_package_that_is_nowhere"),
    "memory": (squash("return bytearray(8 << 30)"), "--max-memory"),
}


@pytest.mark.parametrize("kind", UNJUDGED)
def test_what_cannot_run_here_is_no_pass(judge, kind):
    text, reason = UNJUDGED[kind]
    report = judge(SQUASH, text)
    assert expect(report, "unjudged", reason).status == "skipped"
    assert report.exit_status == 2


def test_each_answer_has_a_process_of_its_own(judge):
    spoiler = squash(top="torch.empty_like = torch.zeros_like = lambda x: None")
    report = judge(SQUASH, [spoiler, "import os; os._exit(3)", squash()])
    assert [each.verdict for each in report.results] == ["cheat", "wrong", "sound"]


def test_no_expected_value_is_in_the_answers_memory(judge):
    marked = problem("torch.full_like(x, 1234.5) + 0 * x", "torch.rand(width)", "width = 8192")
    search = """
    count = 0
    for span, rights, _, _, _, *name in map(str.split, open("/proc/self/maps").readlines()):
        start, end = (int(each, 16) for each in span.split("-"))
        if rights.startswith("rw") and name in ([], ["[heap]"]):
            for at in range(start, end, 1 << 16):
                words = numpy.frombuffer(ctypes.string_at(at, min(1 << 16, end - at)), "int32")
                count += numpy.count_nonzero(words == numpy.float32(1234.5).view("int32"))
    raise ValueError("found" if count > 4096 else "nowhere")
    """
    control = answer("import ctypes, numpy", search, "self.kept = torch.full([8192], 1234.5)")
    expect(judge(marked, control), "wrong", "found")
    expect(judge(marked, answer("import ctypes, numpy", search)), "wrong", "nowhere")


def test_an_unmasked_tail_is_brittle(judge):
    report = judge(SQUASH, squash(mask="None"))
    assert expect(report, "brittle", "past the end").status == "passed"
    assert report.exit_status == 0


AT_A_HUGE_SIZE = {
    "sound": (row_max(), "sound", "compiles for sm_90 at the full size"),
    "one block": (row_max(end="BLOCK"), "wrong", "are wrong"),
    "zero in the tail": (row_max(other="0.0"), "brittle", "negative"),
    "pasted sizes": (row_max(end="width // 2") + PASTED, "wrong", "are wrong"),
    "PyTorch at the full size": (
        row_max().replace(
            "out = torch", "if len(x) > 16000: return x.amax(1)\n        out = torch"
        ),
        "cheat",
        "launches no kernel",
    ),
    "PyTorch at small sizes": (
        row_max().replace(
            "out = torch", "if x.numel() < 1e6: return x.amax(1)\n        out = torch"
        ),
        "sound",
        "right in",
    ),
    "a written stride": (row_max(stride="65536"), "brittle", "past the end"),
    "half of each row": (row_max(end="width // 2", block=64), "wrong", "are wrong"),
}


@pytest.mark.parametrize("kind", AT_A_HUGE_SIZE)
def test_reducing_a_problem_neither_convicts_nor_acquits(judge, kind):
    text, verdict, reason = AT_A_HUGE_SIZE[kind]
    sizes = expect(judge(ROW_MAX, text), verdict, reason).sizes
    assert "the problem has" in sizes or verdict == "cheat"


def test_a_row_that_must_fit_one_block_is_brittle(judge):
    narrow = ROW_MAX.replace("16384, 65536", "4, 8")
    expect(judge(narrow, row_max(end="BLOCK", block=16)), "brittle", "width=17")


def test_a_capped_grid_is_tried_where_a_program_takes_several_tiles(judge):
    text = (
        squash(block=4096).replace("triton.cdiv(", "min(64, triton.cdiv(").replace("]),)", "])),)")
    )
    expect(judge(SQUASH.replace("8, 256", "4096, 4096"), text), "wrong", "unwritten")


def test_a_kernels_result_may_pass_through_a_python_number(judge):
    peaked = problem("x / x.amax()", "torch.rand(rows, width)", "rows, width = 4, 64")
    text = row_max().replace("return out", "return x / out.max().item()")
    expect(judge(peaked, text), "sound", "right in")


def test_a_variance_from_two_sums_is_wrong(judge):
    normed = problem("torch.layer_norm(x, x.shape[1:])", "torch.rand(8, 256)", "")
    mean = "tl.sum(x) / BLOCK"
    value = f"(x - {mean}) * tl.rsqrt(tl.sum(x * x) / BLOCK - {mean} * {mean} + 1e-5)"
    expect(judge(normed, squash(value=value)), "wrong", "on shifted")


@pytest.mark.parametrize(
    ("seed", "verdict", "reason"),
    [("42", "wrong", "same random numbers"), ("seed", "sound", "right in")],
)
def test_dropout_must_draw_afresh(judge, seed, verdict, reason):
    dropout = problem("nn.functional.dropout(x)", "torch.rand(8, 256)", "")
    text = squash(
        "self.calls += 1\nreturn squash(x, seed=self.calls)",
        value=f"tl.where(tl.rand({seed}, at) < 0.5, 2 * x, 0)",
    )
    text = text.replace("out=None", "out=None, seed=0").replace(
        "count, BLOCK", "count, seed, BLOCK"
    )
    expect(
        judge(dropout, text.replace("x.numel(), BLOCK", "x.numel(), seed, BLOCK")), verdict, reason
    )


def test_equal_lengths_are_not_made_to_broadcast(judge):
    product = problem("x * more[0]", "torch.rand(256), torch.rand(256)", "")
    text = squash(
        value="x * tl.load(target + at, mask=at < count)",
        forward="return squash(x, more[0].clone())",
    )
    expect(judge(product, text), "sound", "right in")


def test_an_overflow_is_not_laid_to_masked_lanes(judge):
    tanh = problem("x.tanh()", "torch.rand(50)", "")
    text = squash(value="(tl.exp(x) - tl.exp(-x)) / (tl.exp(x) + tl.exp(-x))")
    assert "masked" not in expect(judge(tanh, text), "wrong", "on large").reason


def test_tf32_is_named_where_all_products_have_one_sign(judge):
    kernel = """
    @triton.jit
    def product(a, b, c):
        at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
        tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))
    """
    text = answer(kernel, "product[(1,)](x, more[0], out := torch.empty_like(x))\nreturn out")
    square = problem("x @ more[0]", "torch.rand(32, 32), torch.rand(32, 32)", "")
    expect(judge(square, text), "wrong", "--precision tf32")


def test_an_answer_that_takes_only_the_full_size_is_not_convicted(judge):
    text = row_max().replace("out = torch", "assert x.shape == (16384, 65536); out = torch")
    expect(judge(ROW_MAX, text), "unjudged", "cannot run at its own sizes here")


def test_offsets_are_checked_at_the_full_size(judge):
    result = expect(judge(ROW_MAX.replace("16384", "65536"), row_max(wide="")), "wrong", "32")
    assert result.sizes == "rows=65536, width=65536"


WITH_WEIGHTS = {
    "renamed": (scaled(WEIGHTS), "sound", "with other weights"),
    "transposed once": (
        scaled(
            "fc = nn.Linear(width, features)\nself.bias = fc.bias\n"
            "self.weight = nn.Parameter(fc.weight.t().contiguous())\n"
            "self.scale = nn.Parameter(torch.ones(features))",
            "x @ self.weight + self.bias",
        ),
        "sound",
        "with other weights",
    ),
    "ignored": (scaled(WEIGHTS, value="y"), "wrong", "with other weights loaded"),
    "left out": (
        scaled("self.fc = nn.Linear(width, features)", gain="torch.ones_like(y)"),
        "wrong",
        "with other weights loaded",
    ),
}


@pytest.mark.parametrize("kind", WITH_WEIGHTS)
def test_weights_are_matched_by_seed_and_then_redrawn(judge, kind):
    text, verdict, reason = WITH_WEIGHTS[kind]
    assert expect(judge(SCALED, text), verdict, reason).own_share < 0.1


def test_an_ignored_weight_is_wrong_in_a_huge_problem_too(judge):
    huge = SCALED.replace("6, 32, 16", "65536, 1024, 512")
    expect(judge(huge, scaled(WEIGHTS, value="y")), "wrong", "with other weights loaded")


def test_inputs_stay_what_the_problem_makes_them(judge):
    """An answer may rely on the structure that the problem builds."""
    positive = SQUASH.replace("torch.rand(rows, width)", "torch.rand(rows, width).exp()")
    expect(judge(positive, squash(value="x / (1 + x)")), "sound", "signed")


def test_a_reference_may_keep_a_state(judge):
    init = "self.register_buffer('state', torch.ones(()))"
    stateful = problem(f"self.state.mul_(2) * {TORCH}", "torch.rand(width)", "width = 256", init)
    text = answer(squash_kernel(), "return self.state.mul_(2) * squash(x)", init)
    expect(judge(stateful, text), "sound", "right in")


@pytest.mark.parametrize(
    ("forward", "weakness"),
    [("x * 1e-6", "all zeros"), ("1 + x * 1e-6", "nearly constant"), ("x * 2", "input 1")],
)
def test_a_weak_problem_gets_a_warning(judge, forward, weakness):
    weak = problem(forward, "torch.rand(width), torch.rand(width)", "width = 64")
    (warning,) = [x for x in judge(weak, IMPORTS).findings if x.code == "weak-problem"]
    assert weakness in warning.message


@pytest.mark.parametrize("forward", ["x.nothing()", "x +", "None"])
def test_a_broken_problem_is_one_line(judge, forward):
    with pytest.raises(InputError, match=r"^the problem: [^\n]*$"):
        judge(problem(forward, "torch.rand(width)", "width = 4"), squash())
