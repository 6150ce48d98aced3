"""The pytest plugin: one test for each case of a case file, and the marker `trueport`."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from trueport.errors import InputError
from trueport.testing.marker import as_settings, stating

if TYPE_CHECKING:
    from trueport.report import CaseResult, Finding

    Verdicts = dict[int, list[tuple[CaseResult, list[Finding]]]]  # by the id of a case

_OPTIONS = {
    "kernel": "the kernel under test",
    "reference": "what is right",
    "backend": "where the kernel runs",
    "probes": "the probes, with commas between them",
    "load": "libraries to load first, with commas between them",
    "precision": "the narrowest type in the kernel's arithmetic",
    "overwrites": "the kernel's parameters that it may use as scratch, with commas between them",
    "batched": "the parameters whose rows must not affect each other, with commas between them",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("trueport_files", "patterns of case files", "args", default=["*.cases.json"])
    for name, meaning in _OPTIONS.items():
        parser.getgroup("trueport").addoption(f"--trueport-{name}", help=meaning)
        parser.addini(f"trueport_{name}", meaning)


def pytest_configure(config: pytest.Config) -> None:
    usage = "trueport(precision=None, overwrites=(), batched=(), backend=None)"
    config.addinivalue_line("markers", f"{usage}: what holds for the kernel under test")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Iterator[None]:
    with stating(_marked(item)):
        yield


def _marked(item: pytest.Item) -> dict[str, Any]:
    """The closest marker decides each value. One with no name is refused when it is used."""
    values: dict[str, Any] = {}
    for marker in item.iter_markers("trueport"):
        values = dict.fromkeys(map(repr, marker.args)) | dict(marker.kwargs) | values
    return values


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "CaseFile | None":
    if any(map(file_path.match, parent.config.getini("trueport_files"))):
        return CaseFile.from_parent(parent, path=file_path)
    return None


class CaseFile(pytest.File):
    def __init__(self, **details: Any) -> None:
        super().__init__(**details)
        self._verdicts: dict[CaseTest, Verdicts | InputError] = {}

    def collect(self) -> Iterator["CaseTest"]:
        from trueport.cases.reader import read_cases
        from trueport.report.text import printable

        try:
            numbers = dict.fromkeys(case.id for case in read_cases(self.path))
        except InputError as error:
            raise self.CollectError(printable(str(error))) from None
        return (CaseTest.from_parent(self, name=f"case_{each}", number=each) for each in numbers)

    def verdicts_for(self, test: "CaseTest") -> "Verdicts | InputError":
        """The chosen cases with the same marker run at once, so that they share their workers."""
        if test not in self._verdicts:
            marked = _marked(test)
            cases = (each for each in self.session.items if isinstance(each, CaseTest))
            alike = [each for each in cases if each.path == self.path and _marked(each) == marked]
            self._verdicts |= dict.fromkeys(alike, self._run(alike, marked))
        return self._verdicts[test]

    def _run(self, tests: "list[CaseTest]", marked: dict[str, Any]) -> "Verdicts | InputError":
        from trueport.cases.selection import spell_ids
        from trueport.check import check

        given: dict[str, Any] = {
            name: value.split(",") if name in ("probes", "load") else value
            for name in _OPTIONS
            if (
                value := self.config.getoption(f"trueport_{name}")
                or self.config.getini(f"trueport_{name}")
            )
        }
        try:
            ids = spell_ids(each.number for each in tests)
            report = check(self.path, ids=ids, **given | as_settings(marked))
        except InputError as error:
            return error
        if report.interrupted:
            raise KeyboardInterrupt
        verdicts: Verdicts = {}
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
        if isinstance(verdicts := self.parent.verdicts_for(self), InputError):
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
