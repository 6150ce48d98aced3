"""Other legal sizes, at which an answer that assumes too much goes wrong."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from trueport.check.sources.generated.formats.base import Sizes

_MOST_UNITS = 5  # tried for a length that must be a multiple of something


def others(
    own: Sizes, sizes: Sizes, names: Sequence[str], is_usable: Callable[[Sizes], bool]
) -> Iterator[Sizes]:
    """The most telling first. Some may repeat, or be `sizes` itself."""

    def changed(start: Sizes, name: str, lengths: Iterable[int], is_tied: bool = False) -> Sizes:
        """Alone if the reference allows it, or else with its equals."""
        equals = tuple(each for each in names if start[each] == start[name])
        groups = dict.fromkeys([equals] if is_tied else [(name,), equals])
        options = ({**start, **dict.fromkeys(group, n)} for n in lengths for group in groups)
        return next(filter(is_usable, options), start)

    def shorter(name: str) -> list[int]:
        return [_odd_below(sizes[name] // unit) * unit for unit in _units(sizes, name)]

    ragged = sizes
    for name in names:
        if ragged[name] == sizes[name]:
            unequal = [each for each in shorter(name) if each not in ragged.values()]
            next_odd = [each - 2 for each in shorter(name)[:1] if each > 4 and each not in unequal]
            ragged = changed(ragged, name, [*next_odd, *shorter(name)])
    yield ragged
    # The last lengths are the innermost, which a kernel most often takes in one block.
    for name in reversed(names):
        blocks = dict.fromkeys(1 << (each[name] - 1).bit_length() for each in (own, sizes))
        units = _units(sizes, name)
        yield changed(sizes, name, [(block // n + 1) * n for block in blocks for n in units])
    for name in reversed(names):
        yield changed(sizes, name, shorter(name))
    for name in names:
        # A length that can differ from its equals only by being 1 would be broadcast.
        is_free = any(is_usable({**sizes, name: length}) for length in shorter(name))
        yield changed(sizes, name, [1], is_tied=not is_free)


def _units(sizes: Sizes, name: str) -> list[int]:
    """What the length may have to be a multiple of: nothing, another size, or a hidden one."""
    length = sizes[name]
    named = [value for key, value in sizes.items() if not key.startswith("_")]
    odd = length // (length & -length or 1)
    units = dict.fromkeys([1, 2 * odd, *sorted(named, reverse=True), 8 * odd, 32 * odd])
    proper = [each for each in units if each == 1 or (1 < each < length and length % each == 0)]
    return sorted(proper[:_MOST_UNITS])


def _odd_below(count: int) -> int:
    """Or the least odd count above 1 that differs from it."""
    return count - 1 - count % 2 if count > 3 else 5 if count == 3 else 3
