"""Running a generator plugin over the default generator's cases."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from trueport.atk.plugins.bases import CaseGenerator
from trueport.atk.plugins.configs import CaseConfig
from trueport.atk.plugins.loader import Registered
from trueport.cases.designs.expansion import MAX_CASES, Expansion
from trueport.errors import InputError


class Generated:
    """`dropped` holds the errors that the plugin raised on boundary cases."""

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
