import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from trueport.check import sources
from trueport.check.workers import forked

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no folder of sample files beside the checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def one_fork_server():
    """Runs still fork their own workers, but from a server that has imported torch already."""
    servers, start_server = {}, forked.ForkServer

    class Borrowed:
        def __init__(self, _, libraries=()):
            environment = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
            key = forked.START_METHOD, libraries, *environment.items()
            if key not in servers:
                server = start_server([sources.CASE, sources.SAMPLE], libraries)
                servers[key] = stack.enter_context(server)
            self.server, self.workers = servers[key], set()

        def __enter__(self):
            return self

        def __exit__(self, *details):
            for pid in self.workers:
                self.server.end_worker(pid)

        def start_worker(self, page):
            pid, connection = self.server.start_worker(page)
            self.workers.add(pid)
            return pid, connection

        def end_worker(self, pid):
            self.workers.remove(pid)
            return self.server.end_worker(pid)

    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setattr(forked, "ForkServer", Borrowed)
        yield
