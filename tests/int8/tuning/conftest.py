import gc

import pytest


@pytest.fixture(autouse=True, scope="module")
def _freeze_imported_objects():
    """Tuning collects garbage several times, and would walk all that the test session holds."""
    gc.freeze()
    yield
    gc.unfreeze()
