"""Awkward text, and reports that have every kind of picture."""

import json
from html.parser import HTMLParser

from trueport.report import CaseResult, Finding, Report
from trueport.report.pictures import (
    ElementMap,
    Histogram,
    LayerProfile,
    MemoryMap,
    Patch,
    Profile,
    Strip,
    TensorProfile,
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
