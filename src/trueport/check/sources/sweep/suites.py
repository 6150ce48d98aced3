"""A library's own tests, run for the calls that they make. Whether they pass does not matter."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from importlib.metadata import entry_points

import pytest

from trueport.check.messages import Send, Stage
from trueport.check.sources.sweep.samples import Attempt

_MOST_PARAMETERS = 12  # of one test function, evenly spaced


def run_tests(
    file: str,
    fatal: tuple[int, ...],
    recording: Callable[[], AbstractContextManager[None]],
    send: Send,
) -> None:
    """`fatal` are the tests that have ended a worker. This run starts after the last of them."""

    class Plugin:
        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
            self.places = {each: at for at, each in enumerate(_thinned(items))}
            items[:] = [each for each, at in self.places.items() if at > max(fatal, default=-1)]

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
            send(Attempt(self.places[item]))
            send(Stage(item.name))
            with recording():
                return (yield)

    send(Stage(file, is_timed=False))
    options = "--tb=no", "--capture=no", "-o", "addopts=", "-p", "no:cacheprovider"
    seeding = (
        ["--hypothesis-seed=0"] if entry_points(group="pytest11", name="hypothesispytest") else []
    )
    pytest.main([file, *options, *seeding], [Plugin()])


def _thinned(items: list[pytest.Item]) -> Iterator[pytest.Item]:
    functions = [each.nodeid.partition("[")[0] for each in items]
    totals, seen = Counter(functions), Counter[str]()
    for item, function in zip(items, functions, strict=True):
        if seen[function] * _MOST_PARAMETERS % totals[function] < _MOST_PARAMETERS:
            yield item
        seen[function] += 1
