"""The ways to vary an input, apart from its sizes. A way is a module here that `_ORDER` lists.

Its `options(example, facts)` gives the changes that are legal, the mildest of each knob first.
Its `apply(draft, change)` makes one, and raises IllegalError if it does not fit the draft.
"""

from dataclasses import replace
from importlib import import_module

from trueport.check.search.legal.example import Example
from trueport.check.search.legal.facts import Facts
from trueport.check.search.space import Change, Variation
from trueport.check.search.ways.draft import Draft
from trueport.errors import tolerating

# In the order in which they apply.
_ORDER = """optionals scalars integers masks values weights dtypes broadcasts ranks aliases
    gradients layouts offsets"""
_WAYS = {name: import_module(f"{__name__}.{name}") for name in _ORDER.split()}


def changes_for(example: Example, facts: Facts) -> tuple[Change, ...]:
    found: list[Change] = []
    if len(facts.contents) < len(example.tensors):  # nothing was learned
        return ()
    for name, way in _WAYS.items():
        with tolerating(f"varying the {name}"):
            found += (replace(each, way=name) for each in way.options(example, facts))
    return tuple(dict.fromkeys(found))


def build(example: Example, facts: Facts, variation: Variation) -> Draft:
    """Raises IllegalError."""
    draft = Draft(example, facts, variation)
    for name, way in _WAYS.items():
        for change in variation.changes:
            if change.way == name:
                way.apply(draft, change)
    return draft
