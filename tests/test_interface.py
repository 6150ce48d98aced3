"""What a release has offered stays. After adding to it, run this file to store the new list."""

import importlib
import inspect
from pathlib import Path

from typer.main import get_command

from trueport.cli import app

STORED = Path(__file__).parent / "stored/interface.txt"
MODULES = "backends", "cases", "check", "half", "int8", "layer", "report", "schema", "testing"


def commands(command, title):
    flags = (flag for each in command.params for flag in (*each.opts, *each.secondary_opts))
    yield title, [flag for flag in flags if flag.startswith("-")]
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{title} {name}")


def callables(thing, title):
    """A parameter that can be given by position is listed with that."""
    parameters = inspect.signature(thing).parameters.values()
    yield (
        title,
        [
            each.name if each.kind == each.KEYWORD_ONLY else f"{at}:{each.name}"
            for at, each in enumerate(parameters)
        ],
    )
    for name, member in vars(thing).items() if inspect.isclass(thing) else ():
        if not name.startswith("_") and inspect.isroutine(member):
            yield from callables(getattr(thing, name), f"{title}.{name}")
        elif not name.startswith("_") and isinstance(member, property):
            yield f"{title}.{name}", []


def interface():
    found = dict(commands(get_command(app), "trueport"))
    for module in (importlib.import_module(f"trueport.{each}") for each in MODULES):
        for name in module.__all__:
            found.update(callables(getattr(module, name), f"{module.__name__}.{name}"))
    return found


def test_nothing_has_been_taken_away():
    now = interface()
    for line in STORED.read_text().splitlines():
        title, _, parts = line.partition(" =")
        assert set(parts.split()) <= set(now[title]), title


if __name__ == "__main__":
    lines = (" ".join([title, "=", *parts]) + "\n" for title, parts in interface().items())
    STORED.write_text("".join(lines))
