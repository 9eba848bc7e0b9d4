"""Holds the library's public items to the list in `tests/library.txt`.

It reads the pages of `cargo doc`. With `--add`, it puts new items on the list.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PROMISED = Path(__file__).parent.parent / "tests/library.txt"
TRAITS = [
    "Clone",
    "Copy",
    "Debug",
    "Default",
    "Deserialize",
    "Display",
    "Eq",
    "Error",
    "FromStr",
    "Hash",
    "Ord",
    "PartialEq",
    "Send",
    "Serialize",
    "Sync",
]
TRAIT_LINE = re.compile(r"[\w:]+: impl \w+( \+ \w+)*$")
MEMBER = re.compile(
    r'id="(?:variant\.[\w.]+\.field|structfield)\.[^>]*>.*?<code>(.*?)</code>'
    r'|class="(?:variant|method|associatedconstant)">.*?"code-header">(.*?)</h\d>',
    re.DOTALL,
)


def plain(markup: str) -> str:
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())
    return text.replace("( ", "(").replace(", )", ")").removeprefix("pub ")


def items(page: str) -> Iterator[str]:
    declaration = re.search(r'item-decl"><code>(.*?)</code>', page, re.DOTALL)
    if declaration is None:
        return
    yield re.split(r" \{| = [^=]*;|\(/\*", plain(declaration[1]))[0].replace("]pub ", "] ")
    if plain(declaration[1]).startswith("type "):
        return
    own = page.split('id="blanket-implementations"')[0]
    yield from (plain(field or other) for field, other in MEMBER.findall(own))
    headers = [
        plain(it) for it in re.findall(r'class="impl">.*?"code-header">(.*?)</h3>', own, re.DOTALL)
    ]
    implemented = set(re.findall(r"^impl(?:<.*?>)? (\w+)", "\n".join(headers), re.MULTILINE))
    if implemented:
        yield f"impl {' + '.join(name for name in TRAITS if name in implemented)}"


def public(doc: Path) -> set[str]:
    pages = re.findall(r'<li><a href="([^"#]+)">([\w:]+)</a>', (doc / "all.html").read_text())
    return {f"{name}: {it}" for file, name in pages for it in items((doc / file).read_text())}


def facts(lines: set[str]) -> set[str]:
    """A line of traits stands for each of them, so that it may grow."""
    split = (
        line.partition(": impl ") if TRAIT_LINE.match(line) else (line, "", "") for line in lines
    )
    return {name + word + it for name, word, traits in split for it in traits.split(" + ")}


def main() -> int:
    lines = public(Path(sys.argv[1]))
    found, promised = facts(lines), facts(set(PROMISED.read_text().splitlines()))
    for fact in sorted(promised - found):
        print(f"lost, which may need an upgrade step: {fact}")
    if "--add" in sys.argv and promised <= found:
        PROMISED.write_text("".join(f"{line}\n" for line in sorted(lines)))
        return 0
    for fact in sorted(found - promised):
        print(f"new, until `--add` lists it: {fact}")
    return int(found != promised)


if __name__ == "__main__":
    sys.exit(main())
