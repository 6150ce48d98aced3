"""The manual builds as a site that has a search, no broken link, and nothing from another host."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def build(folder, site):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", site]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    run = build(ROOT, folder)
    assert run.returncode == 0, run.stderr
    return folder


def test_the_search_knows_each_code(site):
    entries = json.loads((site / "search/search_index.json").read_text())["docs"]
    assert "reference/kernel-findings.html#wrong-values" in {each["location"] for each in entries}


def test_nothing_is_loaded_from_another_host(site):
    loads = re.compile(r"""(?:\bsrc=|<link[^>]*\bhref=|url\(|@import )["']?([^"') >]+)""")
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    addresses = {address for each in files for address in loads.findall(each.read_text())}
    assert "css/theme.css" in addresses
    assert [each for each in addresses if re.match(r"(https?:)?//", each)] == []


def test_a_broken_link_a_broken_anchor_and_a_stray_page_fail(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    (tmp_path / "docs/stray.md").write_text("[a](no-page.md) [b](index.md#no-anchor)")
    run = build(tmp_path, tmp_path / "site")
    assert run.returncode != 0
    assert "with 3 warnings" in run.stdout + run.stderr
