"""Finding the spot that a caller means by a line, a column or a symbol's name. None is ever guessed."""

from lspfleet.base.positions import Lines
from lspfleet.errors import BadRequest, Multiline
from lspfleet.printable import one_line
from lspfleet.workers.navigation.locations import FilePosition, columns_of
from lspfleet.workers.navigation.request import DEFINITION, NavigationRequest

_MOST_PROBES = 20
_MOST_CANDIDATES = 20

# A line and a column.
_Place = tuple[int, int]


async def find(request: NavigationRequest, *, a_line_will_do: bool = False) -> FilePosition:
    line = request.given.line
    column = request.given.column
    symbol = request.given.symbol
    lines = request.places.lines(request.path)
    if line is not None:
        candidates = await _distinct(request, _on_line(lines, line, column, symbol))
        if column is None and not (symbol or a_line_will_do):
            declared = (each.place for each in await request.declared(request.path))
            candidates = [(line, each["column"]) for each in declared if each["line"] == line][:1]
        if not candidates:
            raise BadRequest(f"line {line} declares nothing, so give a symbol or a column too")
    elif not symbol:
        raise BadRequest("give a line and a column, or a symbol")
    elif not (candidates := await _by_name(request, symbol)):
        raise BadRequest(f"{symbol!r} does not occur in {request.path}")
    if len(candidates) > 1:
        remedy = "a line" if len(dict(candidates)) == len(candidates) else "a line and a column"
        raise _listing(f"{symbol!r} is ambiguous. Add {remedy}", candidates, lines)
    return FilePosition(request.path, lines.start_of(*candidates[0]))


async def _by_name(request: NavigationRequest, symbol: str) -> list[_Place]:
    """Where the file declares the symbol, or else where it uses it."""
    declared: dict[str, _Place] = {}
    for place in (each.place for each in await request.declared(request.path)):
        name = f"{place['container']}.{place['name']}".lstrip(".")
        if f".{name}".endswith(f".{symbol}"):
            declared.setdefault(name, (place["line"], place["column"]))  # overloads are one symbol
    if symbol in declared or len(declared) > 1:
        return sorted(declared.values())
    if declared and not request.offers(DEFINITION):
        return list(declared.values())
    # A member's bare name may also be that of something which the file imports.
    shift = len(symbol) - len(symbol.rpartition(".")[2])
    uses = _occurrences(request.places.lines(request.path), symbol)
    distinct = await _distinct(request, [(line, column + shift) for line, column in uses])
    return distinct if len(distinct) > 1 else list(declared.values()) or distinct


async def _distinct(request: NavigationRequest, uses: list[_Place]) -> list[_Place]:
    """One of these places for each thing that they name."""
    lines = request.places.lines(request.path)
    by_target: dict[FilePosition, _Place] = {}
    for use in uses[:_MOST_PROBES] if len(uses) > 1 else ():
        if targets := await request.definitions(
            FilePosition(request.path, lines.start_of(*use))
        ):  # none in a comment
            by_target.setdefault(targets[0], use)
    return list(by_target.values()) or uses


def _on_line(lines: Lines, line: int, column: int | None, symbol: str | None) -> list[_Place]:
    """The places that may be meant. With neither a column nor a symbol, that is the line's start."""
    if not 0 < line <= max(len(lines), 1):
        raise BadRequest(f"there is no line {line}: the file has {len(lines)}")
    text = lines.line(line)
    if symbol:
        name = symbol.rpartition(".")[2]
        whole = [start + len(symbol) - len(name) for start in columns_of(symbol, text)]
        if columns := whole or columns_of(name, text):
            nearest = [min(columns, key=lambda each: abs(each - column))] if column else columns
            return [(line, each) for each in nearest]
        if elsewhere := _occurrences(lines, name):
            raise _listing(f"{symbol!r} is not on line {line}, but at", elsewhere, lines)
        raise BadRequest(f"{symbol!r} is not on line {line}")
    if column is None:
        return [(line, len(text) - len(text.lstrip()) + 1)]
    if not 0 < column <= len(text) + 1:
        raise BadRequest(f"there is no column {column}: line {line} has {len(text)} characters")
    return [(line, column)]


def _occurrences(lines: Lines, name: str) -> list[_Place]:
    numbered = enumerate(lines.with_ends, start=1)
    return [(number, column) for number, text in numbered for column in columns_of(name, text)]


def _listing(complaint: str, places: list[_Place], lines: Lines) -> BadRequest:
    shared = len(dict(places)) < len(places)
    rows = [
        f"line {line}{f', column {column}' if shared else ''}: {one_line(lines.line(line).strip()[:120])}"
        for line, column in places[:_MOST_CANDIDATES]
    ]
    rows += [f"and {len(places) - len(rows)} more"] if len(places) > len(rows) else []
    return BadRequest(Multiline("\n  ".join([f"{complaint}:", *rows])))
