"""Measures the search for secrets in source, through `assize preflight`.

    python benches/secret_search.py ASSIZE --samples GITLEAKS_CHECKOUT
    python benches/secret_search.py ASSIZE --trees CHECKOUT...

The first needs the package `rstr`, since most of Gitleaks's samples are made from patterns.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

CONFIG = """
policies = []
[[provider]]
id = "none"
api = "openai"
url = "http://127.0.0.1:1"
model = "none"
allow = ["PROTECTED_SOURCE", "RESTRICTED_SOURCE"]
allow_until = 2999-01-01
[deep]
budget_tokens = 1
"""
TOKEN = re.compile(r'//[^\n]*|`[^`]*`|"(?:[^"\\\n]|\\.)*"|[\w.]+|\S')
ALPHABETS = {
    "Numeric": "0-9",
    "Hex": "a-f0-9",
    "AlphaNumeric": "a-z0-9",
    "AlphaNumericExtendedShort": "a-z0-9_-",
    "AlphaNumericExtended": r"a-z0-9=_\-",
    "AlphaNumericExtendedLong": r"a-z0-9/=_+\-",
}


def preflight(assize: str, tree: Path, config: str) -> dict[str, str]:
    """The files that would be sent, each with its sensitivity."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "deep.toml").write_text(config)
        words = [assize, "--json", "--store", f"{scratch}/store", "preflight", str(tree)]
        words += ["--profile", "deep", "--config", f"{scratch}/deep.toml"]
        answer = subprocess.run(words, capture_output=True, check=False)
    planned = json.loads(answer.stdout)["value"]
    return {file["path"]: file["sensitivity"] for file in planned["egress"]["files"]}


def arguments(tokens: list[str]) -> list[list[str]]:
    """Takes the items of a list from `tokens`, up to the bracket that closes it."""
    items: list[list[str]] = [[]]
    depth = 0
    while depth or tokens[0] not in ")}":
        token = tokens.pop(0)
        depth += (token in "({") - (token in ")}")
        if token == "," and not depth:
            items.append([])
        else:
            items[-1].append(token)
    tokens.pop(0)
    return [item for item in items if item]


def values(tokens: list[str], chance: random.Random) -> list[str]:
    """The samples that a Go expression gives. Raises `ValueError` for what it cannot read."""
    from rstr.xeger import Xeger

    text = ""
    while tokens:
        token = tokens.pop(0)
        if token[0] in '`"':
            text += token[1:-1] if token[0] == "`" else json.loads(token)
        elif token != "+":
            if not tokens or tokens.pop(0) not in "({":
                raise ValueError(token)
            given = [value for item in arguments(tokens) for value in values(item, chance)]
            name = token.rpartition(".")[2]
            if name == "string":
                return given
            if name.startswith("GenerateSampleSecret"):
                text += f'{given[0]}_api_token = "{given[1]}"'
            elif name in ("NewSecret", "newPlausibleSecret"):
                text += Xeger(chance).xeger(given[0])
            elif name in ALPHABETS:
                text += f"[{ALPHABETS[name]}]{{{given[0]}}}"
            elif name == "Sprintf":
                text += given[0] % tuple(given[1:])
            else:
                raise ValueError(token)
    return [text]


def samples(checkout: Path, kind: str) -> Iterator[str]:
    """Those that Gitleaks's rules must find (`tps`), or must not (`fps`)."""
    chance = random.Random(1)
    for rule in sorted(checkout.glob("cmd/generate/config/rules/*.go")):
        source = rule.read_text()
        for start in re.finditer(rf"\b{kind} :?= (append\({kind},|\[\]string{{|(?=utils))", source):
            rest = source[start.end() :]
            rest = rest if start[1] else rest.partition("\n")[0] + "\n)"
            tokens = [token for token in TOKEN.findall(rest) if not token.startswith("//")]
            try:
                items = arguments(tokens)
            except IndexError:
                continue
            for item in items:
                try:
                    yield from values([token for token in item if token != "..."], chance)
                except (ValueError, TypeError, IndexError, re.error):
                    continue


def measure_samples(assize: str, checkout: Path) -> None:
    for kind, what in [("tps", "secrets"), ("fps", "look-alikes")]:
        texts = list(samples(checkout, kind))
        with tempfile.TemporaryDirectory() as tree:
            for number, text in enumerate(texts):
                Path(tree, f"{number}.txt").write_text(text + "\n")
            sent = [texts[int(name[:-4])] for name in preflight(assize, Path(tree), CONFIG)]
        print(f"{len(texts)} {what}: {len(texts) - len(sent)} withheld, {len(sent)} sent")
        for text in sent if kind == "tps" else []:
            print("  missed:", json.dumps(text[:150]))


def measure_trees(assize: str, trees: list[str]) -> None:
    allowing = CONFIG.replace('"RESTRICTED_SOURCE"', '"RESTRICTED_SOURCE", "SECRET_BEARING_SOURCE"')
    for tree in trees:
        files = preflight(assize, Path(tree), allowing)
        withheld = [path for path, kind in files.items() if kind == "SECRET_BEARING_SOURCE"]
        print(f"{Path(tree).name}: {len(withheld)} of {len(files)} files have a secret")
        for path in withheld:
            print("  ", path)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [program, "--samples", folder]:
            measure_samples(program, Path(folder))
        case [program, "--trees", *folders]:
            measure_trees(program, folders)
        case _:
            sys.exit(__doc__)
