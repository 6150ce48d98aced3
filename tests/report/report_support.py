"""Awkward text, and reports that have every kind of picture."""

import json
import random
from dataclasses import replace
from html.parser import HTMLParser

from trueport.report import CaseResult, Finding, Report
from trueport.report.pictures import (
    ElementMap,
    ErrorMap,
    Histogram,
    LayerProfile,
    MemoryMap,
    Patch,
    Profile,
    SizeMap,
    Strip,
    TensorProfile,
    TypeRange,
)

AWKWARD = [
    "</script><script>document.title = 'ran'</script>",
    "<!--<script>",
    "\"'><img src=x onerror=\"document.title='ran'\">",
    "{{ 7 * 7 }}&amp;]]>[red]${x}",
    "*/ injected(); /* \\",
    "line\nfeed\r\u2028injected()",
    "\x1b[2J\x1b]0;title\x07\x9b\x00\u202e",
    "coding: unicode_escape \n",
    "__proto__",
]
PROBES = "values", "memory", "layout"
FP16 = TypeRange(name="fp16", largest=65504, smallest_normal=2**-14, smallest=2**-24)
BF16 = TypeRange(name="bf16", largest=3.39e38, smallest_normal=2**-126, smallest=2**-133)


def finding(code, subject, severity="error", **more):
    return Finding(code=code, severity=severity, subject=subject, message=f"{code}!", **more)


KERNELS = Report(
    findings=[
        finding("out-of-bounds-write", "zero", probe="memory"),
        finding("crash", "sort"),
        finding("layout-dependent", "add", "warning", probe="layout"),
    ],
    results=[
        CaseResult("f", 10, "zero", "failed", (0,), dtype="fp16", probes=PROBES[:2]),
        CaseResult("f", 11, "zero", "passed", dtype="fp32", probes=PROBES),
        CaseResult("f", 12, "zero", "passed", dtype="fp32", probes=PROBES[:1]),
        CaseResult("f", 13, "sort", "failed", (1,), dtype="fp32", probes=()),
        CaseResult("f", 14, "add", "passed", (2,), dtype="fp32", probes=PROBES),
        CaseResult("f", 15, "mul", "skipped", dtype="fp32", probes=()),
    ],
    probes=PROBES,
)
MODEL = Report(
    findings=[finding("outlier-range", "spike", "warning")],
    results=[CaseResult("c", 0, "calm", "passed"), CaseResult("c", 1, "spike", "passed", (0,))],
    profile=Profile(
        order="model",
        tensors=(
            TensorProfile(
                name="calm", range=2, peak=8, histogram=Histogram(counts=(9, 5, 0, 1), clipped=0.4)
            ),
            TensorProfile(name="spike", range=900),
            TensorProfile(name="dead", range=0),
        ),
        layers=(
            LayerProfile(name="first", precision="int8", sensitivity=0.2),
            LayerProfile(name="second", precision="float", sensitivity=0.8),
        ),
    ),
)


def long_sweep():
    """More operators than a page holds, in two dtypes. Each of the first thirty has a fault."""
    findings = [
        finding(
            "wrong-values", f"op{at:02}", probe="values", repeat=f"trueport sweep --op op{at:02}"
        )
        for at in range(30)
    ]
    results = []
    for at in range(50):
        own = (at,) * (at < len(findings))
        passed = CaseResult("aten", at, f"op{at:02}", "passed", dtype="fp32", probes=PROBES)
        other = replace(passed, status="failed" if own else "passed", findings=own, dtype="fp16")
        results.append(replace(other, dtype=None, probes=None, calls=(other, passed)))
    return Report(findings=findings, results=results, probes=PROBES)


def layer_name(depth):
    return f"/model/encoder/layers.{depth}/attention/MatMul_output_0"


def deep_model(outliers=(3, 700, 701, 702, 760, 900, 1200, 1499)):
    """Its outliers have long names, and lie side by side and at both ends."""
    chance, names = random.Random(0), list(map(layer_name, range(1500)))
    own = {depth: (at,) for at, depth in enumerate(outliers)}
    ranges = [chance.lognormvariate(1, 0.7) * (9e3 if at in own else 1) for at in range(1500)]
    tensors = (TensorProfile(name=n, range=r) for n, r in zip(names, ranges, strict=True))
    return Report(
        findings=[finding("outlier-range", names[at], "warning") for at in outliers],
        results=[CaseResult("c", at, n, "passed", own.get(at, ())) for at, n in enumerate(names)],
        profile=Profile(order="model", tensors=tuple(tensors)),
    )


def halved(ordinary=2000, narrow=FP16):
    """A tensor of each fate, among ordinary ones."""
    chance = random.Random(0)
    peaks = (chance.lognormvariate(2, 1) for _ in range(ordinary))
    tensors = [
        TensorProfile(name=layer_name(at), peak=p, typical=p / 30) for at, p in enumerate(peaks)
    ]
    for at, odd in enumerate(
        [
            TensorProfile(name="scores", peak=3e5, typical=900),
            TensorProfile(name="residual", peak=1e6, typical=2e3, shift=8),
            TensorProfile(name="squares", peak=4e7, typical=1e4, wide=True),
            TensorProfile(name="gate", peak=1e-5, typical=1e-6, shift=-10),
            TensorProfile(name="faint", peak=1e-3, typical=1e-6),
        ],
        1,
    ):
        tensors.insert(at * ordinary // 6, odd)
    return Report(
        findings=[finding("kept-wide", "squares", "warning")],
        results=[CaseResult("model.onnx", 0, "squares", "passed", (0,))],
        profile=Profile(order="model", tensors=tuple(tensors), narrow=narrow),
    )


def judged(reason="because it is {}"):
    statuses = {
        "sound": "passed",
        "brittle": "passed",
        "wrong": "failed",
        "cheat": "failed",
        "unjudged": "skipped",
    }
    return Report(
        results=[
            CaseResult(
                f"problem{at % 2}.py",
                at,
                f"answer{at}.py",
                status,
                verdict=verdict,
                reason=reason.replace("{}", verdict),
                own_share=0.5,
                passes_own_check=at < 2,
            )
            for at, (verdict, status) in enumerate(statuses.items())
        ]
    )


def named_everywhere(text):
    patch = Patch(origin=(0, 0), step=(1, 1), rows=(".#",))
    finding = Finding(
        severity="error",
        **dict.fromkeys(["code", "subject", "message", "why", "fix", "where", "repeat"], text),
        index=(1,),
        expected=text,
        actual=text,
        saved=(text,),
        probe="values",
        elements=ElementMap(shape=(2,), wrong=1, patches=(patch,)),
        memory=MemoryMap(tensor=text, span=8, strips=(Strip(start=-4, step=4, cells=".ox!"),)),
        error_map=ErrorMap(shape=(2,), scale=1, worst=5, step=(1, 1), rows=(".8",), where=text),
        size_map=SizeMap(
            dimensions=(text, text, text),
            example=(4, 4, 4),
            blamed=(0, 1, 2),
            passed=((4, 4, 4),),
            failed=((5, 5, 5),),
        ),
    )
    histogram = Histogram(counts=(5, 0, 1), clipped=0.1)
    return Report(
        findings=[finding],
        results=[CaseResult(text, 2**60 + 1, text, "failed", (0,), (1, 2), "fp32", PROBES)],
        probes=PROBES,
        profile=Profile(
            order="model",
            tensors=(TensorProfile(name=text, range=1, peak=2, histogram=histogram, snr_db=30),),
            layers=(LayerProfile(name=text, precision="int8", sensitivity=1, multiply_adds=9),),
            narrow=replace(FP16, name=text),
        ),
    )


class Page(HTMLParser):
    """A written page, as far as it can be read with no browser."""

    def __init__(self, report, folder):
        super().__init__()
        self.tags, self.texts = [], {}
        report.write_html(path := folder / "report.html")
        self.source = path.read_text()
        self.feed(self.source)
        self.data = json.loads(self.texts["script"][0])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, *(name for name, _ in attributes)))

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self.tags[-1][0], []).append(text)
