"""Tests the command under lost connections, restarts, full disks, clock steps and kills."""

import argparse
import sys
import unittest
from pathlib import Path

import disk
from support import Assize


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assize", type=Path, required=True)
    parser.add_argument("names", nargs="*", help="run only the tests whose names hold one of these")
    parser.add_argument("--without", metavar="MODULE", help="leave out this module's tests")
    args = parser.parse_args()

    Assize.binary = args.assize.resolve()
    if not disk.enter_namespace():
        print("No mount namespace can be had, so full and read-only disks are skipped.", flush=True)
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{name}*" for name in args.names] or None
    modules = sorted(file.stem for file in Path(__file__).parent.glob("test_*.py"))
    tests = loader.loadTestsFromNames([name for name in modules if name != args.without])
    result = unittest.TextTestRunner(verbosity=2).run(tests)
    return 0 if result.wasSuccessful() and result.testsRun else 1


if __name__ == "__main__":
    sys.exit(main())
