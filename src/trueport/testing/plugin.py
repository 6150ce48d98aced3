"""A pytest plugin that collects case files, with one test for each case."""

import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from trueport.errors import InputError

if TYPE_CHECKING:
    from trueport.report import CaseResult, Finding

_OPTIONS = {
    "kernel": "the kernel under test",
    "reference": "what is right",
    "backend": "where the kernel runs",
    "probes": "the probes, with commas between them",
    "load": "libraries to load first, with commas between them",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("trueport_files", "patterns of case files", "args", default=["*.cases.json"])
    for name, meaning in _OPTIONS.items():
        parser.getgroup("trueport").addoption(f"--trueport-{name}", help=meaning)
        parser.addini(f"trueport_{name}", meaning)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "CaseFile | None":
    if any(map(file_path.match, parent.config.getini("trueport_files"))):
        return CaseFile.from_parent(parent, path=file_path)
    return None


class CaseFile(pytest.File):
    def collect(self) -> Iterator["CaseTest"]:
        from trueport.cases.reader import read_cases
        from trueport.report.text import printable

        try:
            numbers = dict.fromkeys(case.id for case in read_cases(self.path))
        except InputError as error:
            raise self.CollectError(printable(str(error))) from None
        return (CaseTest.from_parent(self, name=f"case_{each}", number=each) for each in numbers)

    @cached_property
    def verdicts(self) -> "dict[int, list[tuple[CaseResult, list[Finding]]]] | InputError":
        """All of the file's chosen cases run at once, so that they share their workers."""
        from trueport.cases.selection import spell_ids
        from trueport.check import check

        tests = [each for each in self.session.items if isinstance(each, CaseTest)]
        given: dict[str, Any] = {
            name: value.split(",") if name in ("probes", "load") else value
            for name in _OPTIONS
            if (
                value := self.config.getoption(f"trueport_{name}")
                or self.config.getini(f"trueport_{name}")
            )
        }
        try:
            ids = spell_ids(each.number for each in tests if each.path == self.path)
            report = check(self.path, ids=ids, **given)
        except InputError as error:
            return error
        if report.interrupted:
            raise KeyboardInterrupt
        verdicts: dict[int, list[tuple[CaseResult, list[Finding]]]] = {}
        for result in report.results:
            findings = [report.findings[position] for position in result.findings]
            verdicts.setdefault(result.id, []).append((result, findings))
        return verdicts


class CaseTest(pytest.Item):
    def __init__(self, *, number: int, **details: Any) -> None:
        super().__init__(**details)
        self.number = number

    def runtest(self) -> None:
        from trueport.report.text import as_text, printable

        assert isinstance(self.parent, CaseFile)
        if isinstance(verdicts := self.parent.verdicts, InputError):
            pytest.fail(printable(str(verdicts)), pytrace=False)
        # Failed comes first, should a file use one id twice.
        result, findings = min(verdicts[self.number], key=lambda verdict: verdict[0].status)
        text = "\n\n".join(as_text(each) for each in findings if each.severity != "note")
        if result.status == "failed":
            pytest.fail(text, pytrace=False)
        if result.status == "skipped":
            pytest.skip(text.partition("\n")[0])
        if text:
            warnings.warn(text, stacklevel=1)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name} {self.name}"
