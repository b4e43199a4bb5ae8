"""Draws the README's picture: an agent's steps in examples/shop, and what the hooks really answer."""

import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

from measure.host import Host
from measure.scratch import scratch_fleet
from support.runs import committed
from support.sandbox import REPOSITORY, Sandbox

PICTURE = REPOSITORY / "docs/run.svg"
_COLUMNS = 92
_COLOURS = {"agent": "#79c0ff", "lspfleet": "#ffa657"}
_CHARACTER_WIDTH = 8.5
_LINE_HEIGHT = 21


def _run(box: Sandbox) -> Iterator[tuple[str, str]]:
    """Who speaks, and what."""
    shop = committed(Path(shutil.copytree(REPOSITORY / "examples/shop", box.folder / "shop")))
    host = Host(box, shop, "picture")

    def edit(name: str, old: str, new: str) -> Iterator[tuple[str, str]]:
        file = shop / name
        yield "agent", f"edits {name}: {old}  ->  {new}"
        yield "lspfleet", host.edit(file, lambda: file.write_text(file.read_text().replace(old, new)))

    def stop() -> Iterator[tuple[str, str]]:
        yield "agent", "says that it is done"
        yield "lspfleet", host.event("Stop").get("reason", "")

    # A hook gives a cold server only a few seconds.
    box.cli("check", shop)
    yield from edit("pricing.py", "total(prices: list[int])", "total(prices: list[int], tax: int)")
    yield from stop()
    yield from edit("checkout.py", "total([1200, 350])", "total([1200, 350], 20)")
    yield from stop()


def draw(box: Sandbox) -> str:
    rows = []
    for speaker, text in _run(box):
        lines = [part for line in text.splitlines() for part in textwrap.wrap(line, _COLUMNS)]
        shade = "#e6edf3" if lines else "#8b949e"
        for index, line in enumerate(lines or ["(nothing)"]):
            label = f'<tspan x="20" fill="{_COLOURS[speaker]}">{"" if index else speaker}</tspan>'
            rows.append(f'{label}<tspan x="110" fill="{shade}">{escape(line)}</tspan>')
        rows += [""] if speaker == "lspfleet" else []
    size = f'width="{130 + _COLUMNS * _CHARACTER_WIDTH:.0f}" height="{_LINE_HEIGHT * (len(rows) + 1)}"'
    body = (
        f'<text y="{_LINE_HEIGHT * (index + 2) - 6}">{row}</text>' for index, row in enumerate(rows) if row
    )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="14">',
            '<rect width="100%" height="100%" rx="8" fill="#0d1117"/>',
            *body,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    with scratch_fleet() as fleet:
        PICTURE.write_text(draw(fleet))
