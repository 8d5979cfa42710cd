"""Naming columns, and matching those of one file to those of the first."""

import unicodedata
from collections.abc import Iterable, Sequence

from sparkdata.arguments import did_you_mean
from sparkdata.errors import DataError
from sparkdata.messages import Option, printable, quoted
from sparkdata.sources.columnar.metadata import UNNAMED_INDEX


def positional_names(width: int) -> list[str]:
    return [f"_c{index}" for index in range(width)]


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def find_columns(wanted: Iterable[str], found: Sequence[str], file: str) -> dict[str, int]:
    """Each wanted column's position among those found: by its name, or else in any case."""
    exact = {name: index for index, name in enumerate(found)}
    loose: dict[str, int] | None = None
    positions = {}
    for name in wanted:
        if name in exact:
            positions[name] = exact[name]
            continue
        loose = loose or {folded(each): index for index, each in enumerate(found)}
        if folded(name) not in loose or found[loose[folded(name)]] in wanted:
            shown = ", ".join(found[:12]) + (", ..." if len(found) > 12 else "")
            raise DataError(
                f'{file}: expected a column "{printable(name)}", as in the first file, found only '
                f"{printable(shown)}.{printable(did_you_mean(name, found))} Leave the file out, or "
                "choose columns that all files have with ",
                Option("features"),
                ".",
            )
        positions[name] = loose[folded(name)]
    return positions


def refuse_further_columns(found: Iterable[str], known: Sequence[str], place: str) -> None:
    exact = set(known)
    further = [name for name in found if name not in exact and not UNNAMED_INDEX.fullmatch(name)]
    loose = set(map(folded, known)) if further else ()
    if further := [name for name in further if folded(name) not in loose]:
        raise DataError(
            f"{place}: expected the columns that the input begins with, found also "
            f"{quoted(further[0])}, which would be dropped. Name the columns to export with ",
            Option("features"),
            ".",
        )
