"""Choosing the generator for a design, and writing its cases as a file that `check` reads."""

import difflib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from trueport.atk.plugins.bases import CaseGenerator
from trueport.atk.plugins.configs import CaseConfig
from trueport.atk.plugins.loader import Plugins, Registered
from trueport.atk.plugins.seeding import seeded
from trueport.cases.designs.expansion import MAX_CASES, Expansion
from trueport.cases.designs.model import Design, keys_without_effect
from trueport.cases.reader import validate_case
from trueport.errors import InputError
from trueport.report import CaseResult, Finding, Report
from trueport.report.codes import Code, Codes
from trueport.report.files import replacing
from trueport.tensors.dtypes import TENSOR_DTYPES

MAX_FILE_SIZE = 2 << 30

DESIGNS = {
    "generator-replaced": Code(
        "warning",
        "The design names a generator, and there is no `--plugin`. ATK's own `reduce` and "
        "`catccos` are not published, and count as such.",
        why="It draws each input by itself, so their shapes and dtypes may not agree.",
        fix="Name the generator's file with --plugin.",
    ),
    "dtype-replaced": Code(
        "warning",
        "In such a design, a misspelt dtype that its generator would have replaced is read as the "
        "nearest one. Elsewhere that is an error.",
    ),
    "boundary-dropped": Code(
        "warning", "The generator raised an error on boundary cases, which are left out."
    ),
    "quota-scaled": Code(
        "warning", "The quota of sizes could not be met as written, and was scaled."
    ),
    "key-ignored": Code(
        "warning",
        "A key is misplaced, or ATK publishes no meaning for it, as for `outlier_values`. Any "
        "other unknown key is an error.",
    ),
    "cases-written": Code("note", "What was written."),
}


class Writer:
    def __init__(self, path: Path, design: Design, seed: int) -> None:
        self.path, self.design, self.seed = path, design, seed
        self._subject = design.name or design.aclnn_name or path.stem
        self._findings: list[Finding] = []
        self._generator: Registered | None = None

    def write(self, output: Path, plugins: Sequence[str], dtypes: set[str]) -> Report:
        with seeded(self.seed):  # a plugin may draw as it is imported
            self._choose_generator(Plugins(plugins))
        try:
            expansion = Expansion(self.design, self.seed, dtypes, self._respell)
        except ValueError as error:
            raise InputError(f"{self.path}: {error}") from None
        if expansion.remark:
            self._say("quota-scaled", expansion.remark)
        if idle := keys_without_effect(self.design):
            self._say("key-ignored", f"{', '.join(sorted(idle))}: no effect on what is drawn")
        generated = self._generator and _Generated(self._generator, expansion)
        with seeded(self.seed):
            total, boundary = self._save(generated or expansion, output)
        if generated and generated.dropped:
            message = f"{len(generated.dropped):,} boundary cases are left out"
            self._say("boundary-dropped", f"{message}: {generated.dropped[0]}")
        message = f"wrote {total:,} cases to {output}, of which {boundary:,} are boundary cases"
        self._say("cases-written", message, measures={"cases": total, "boundary": boundary})
        every = tuple(range(len(self._findings)))
        result = CaseResult(str(self.path), 0, self._subject, "passed", every)
        return Report(findings=self._findings, results=[result])

    def _choose_generator(self, plugins: Plugins) -> None:
        key = self.design.generate
        self._generator = plugins.find("generator", key, self.path)
        if self._generator or key == "default":
            return
        if plugins.paths:
            raise InputError(f"{self.path}: generate: {plugins.lack('generator', key)}")
        message = f"the generator {key[:80]} is not loaded, so the default one is used"
        self._say("generator-replaced", message)

    def _respell(self, dtype: str) -> str | None:
        """A design's own generator may replace a dtype, so there it need not be a known one."""
        if self._generator:
            return dtype
        near = difflib.get_close_matches(dtype[:40].lower(), TENSOR_DTYPES, 1, 0.85)
        if self.design.generate == "default" or not near:
            return None
        self._say("dtype-replaced", f"the dtype {dtype!r} is not known, and is read as {near[0]}")
        return near[0]

    def _save(self, cases: Iterable[dict[str, Any]], output: Path) -> tuple[int, int]:
        ids: set[int] = set()
        boundary = size = 0
        with replacing(output) as file:
            for position, case in enumerate(cases):
                if not isinstance(case.get("id"), int) or case["id"] in ids:
                    case["id"] = position if position not in ids else max(ids) + 1
                ids.add(case["id"])
                boundary += bool(case.get("is_boundary"))
                validate_case(self.path, position, case)
                size += file.write(f"{',' if position else '['}\n{self._as_json(case)}")
                if size > MAX_FILE_SIZE:
                    raise InputError(f"{self.path}: the cases take over {MAX_FILE_SIZE >> 30} GiB")
            if not ids:
                raise InputError(f"{self.path}: {self._generator} failed on every case")
            file.write("\n]\n")
        return len(ids), boundary

    def _as_json(self, case: dict[str, Any]) -> str:
        try:
            return json.dumps(case, allow_nan=False)
        except ValueError:
            raise InputError(f'{self.path}: write infinity and NaN as "inf" and "nan"') from None

    def _say(self, code: str, message: str, **details: Any) -> None:
        finding = Codes(DESIGNS).finding(code, self._subject, message, **details)
        if finding not in self._findings:
            self._findings.append(finding)


class _Generated:
    """A generator plugin's cases, made of the default generator's.

    `dropped` holds the errors that the plugin raised on boundary cases.
    """

    def __init__(self, plugin: Registered, expansion: Expansion) -> None:
        self._plugin, self._expansion = plugin, expansion
        self._is_boundary = False
        self.dropped: list[str] = []

    def __iter__(self) -> Iterator[dict[str, Any]]:
        plugin = self._plugin
        with plugin.running():
            generator, count = self._build()
            for index in range(1, count + 1):
                generator.index, self._is_boundary = index, False
                try:
                    case = generator.generate()
                    if not isinstance(case, CaseConfig | dict):
                        raise TypeError(f"it returned {type(case).__name__}, not the case")
                    written = json.loads(json.dumps(case, default=_plain), parse_constant=_word)
                except (Exception, SystemExit) as error:
                    if not self._is_boundary:
                        raise InputError(f"case {index - 1}: {plugin.blame(error)}") from None
                    # Its author has never seen some of these shapes.
                    self.dropped.append(plugin.blame(error))
                else:
                    yield written

    def _build(self) -> tuple[CaseGenerator, int]:
        plugin, design = self._plugin, self._expansion.design
        try:
            generator = plugin.kind.__new__(plugin.kind)
            generator.default_cases = self._default_cases(generator)
            generator.default_count = len(self._expansion)
            generator.__init__(design.model_copy(deep=True))
            count = int(generator._get_case_numbers())
        except (Exception, SystemExit) as error:
            raise InputError(plugin.blame(error)) from None
        if not 0 < count <= MAX_CASES:
            raise InputError(f"{plugin} asks for {count:,} cases; it may for 1 to {MAX_CASES:,}")
        return generator, count

    def _default_cases(self, generator: CaseGenerator) -> Iterator[CaseConfig]:
        while True:
            for case in self._expansion:
                self._is_boundary = case["is_boundary"]
                # Through JSON, since cases share their ranges, which a hook may change in place.
                yield CaseConfig.model_validate_json(json.dumps(case | {"id": generator.index - 1}))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's and torch's numbers
        return value.tolist()
    raise TypeError(f"a case file cannot hold {value!r:.40}")


def _word(constant: str) -> str:
    return str(float(constant))
