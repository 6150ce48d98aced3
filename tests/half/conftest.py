import pytest

from trueport.half import converter


@pytest.fixture(autouse=True, scope="package")
def spare_the_collector():
    """With torch loaded, a collection takes longer than converting a small model does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(converter, "release_memory", lambda: None)
        yield
