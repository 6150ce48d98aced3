"""What came of reading sources: the schemas, and the definitions that could not be read."""

from dataclasses import dataclass, field

from trueport.schema.model import Position, Schema

# The keys on which a kernel is composite. The first is a registration with no key.
IMPLICIT_KEYS = frozenset({"", "CatchAll", "CompositeImplicitAutograd"})


@dataclass(frozen=True)
class Unread:
    """A place that defines an operator, or several. `namespace` is empty if it is not known."""

    position: Position
    cause: str
    namespace: str = ""


@dataclass
class Reading:
    schemas: list[Schema] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    stable_abi: Position | None = None  # where the library shows that it uses it

    def describe_unread(self) -> str:
        count, most = len(self.unread), 5
        places = list(dict.fromkeys(f"{each.position} ({each.cause})" for each in self.unread))
        rest = ", and others" if len(places) > most else ""
        subject = "1 definition was" if count == 1 else f"{count:,} definitions were"
        return f"{subject} not read: {', '.join(places[:most])}{rest}"


def qualify(name: str, namespace: str) -> str:
    return name if "::" in name or not namespace else f"{namespace}::{name}"
