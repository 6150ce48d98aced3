"""The manual's tables of codes are generated. After changing a code, run this file."""

import pkgutil
import re
from pathlib import Path

import pytest

PAGES = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
TABLE = re.compile(r"^(<!-- generated from (\S+) -->\n)(?:\|.*\n)*", re.MULTILINE)


def table(codes):
    lines = ["| Code | Severity | Cause | Fix |\n", "| --- | --- | --- | --- |\n"]
    for name, code in codes.items():
        if "/" not in name:
            cells = f"`{name}`", code.severity, code.meaning, code.fix or ""
            lines.append(f"| {' | '.join(cells)} |\n".replace("|  |", "| |"))
    return "".join(lines)


def generated(page):
    return TABLE.sub(lambda at: at[1] + table(pkgutil.resolve_name(at[2])), page.read_text())


@pytest.mark.parametrize(
    "page", [each for each in PAGES if TABLE.search(each.read_text())], ids=lambda page: page.name
)
def test_the_manual_is_up_to_date(page):
    assert page.read_text() == generated(page)


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(generated(each))
