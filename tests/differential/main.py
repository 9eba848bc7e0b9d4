"""Compares the npm and pnpm policies with the tools themselves, on seeded projects."""

import argparse
import sys
import tempfile
from pathlib import Path

import npm_pack
import pnpm_install
from support import Assize


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assize", type=Path, required=True)
    parser.add_argument("--pnpm", type=Path, action="append", default=[])
    parser.add_argument("--seed", type=int, default=0, help="the first case's seed")
    parser.add_argument("--lists", type=int, default=120, help="`files` lists for npm")
    parser.add_argument("--projects", type=int, default=8, help="workspaces for each pnpm")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        assize = Assize(args.assize.resolve(), folder / "store")
        lists = range(args.seed, args.seed + args.lists)
        faults = npm_pack.compare(assize, folder / "npm", lists) if lists else []
        for number, pnpm in enumerate(args.pnpm):
            seeds = range(args.seed, args.seed + args.projects)
            faults += pnpm_install.compare(assize, pnpm.absolute(), folder / f"pnpm{number}", seeds)
    print(*faults, f"{len(faults)} disagreements", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
