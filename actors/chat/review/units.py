"""Which of an action's changes depend on each other."""

from collections.abc import Mapping, Sequence

from stagedoor.runtime.paths import parents


def units_of(paths: Sequence[str], moves: Mapping[str, str]) -> list[list[str]]:
    """A move's halves go together; so do a file and a folder of one name, and two spellings of a name."""
    unit_by_name = {path.casefold(): [path.casefold()] for path in paths}
    ties = [(new.casefold(), old.casefold()) for new, old in moves.items()]
    ties += [(name, parent) for name in unit_by_name for parent in parents(name) if parent in unit_by_name]
    for one, other in ties:
        smaller, larger = sorted((unit_by_name[one], unit_by_name[other]), key=len)
        if smaller is not larger:
            larger += smaller
            unit_by_name.update(dict.fromkeys(smaller, larger))
    units: dict[str, list[str]] = {}
    for path in paths:
        units.setdefault(unit_by_name[path.casefold()][0], []).append(path)
    return list(units.values())
