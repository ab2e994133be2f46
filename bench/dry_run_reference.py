#!/usr/bin/env python3
"""Hold dry runs of the plain loop against the jobs of reference tables.

    bench/dry_run_reference.py [--trainfit PROGRAM] [--only PATTERN] TABLE...

A table has the columns `model` and `options`. Its models are folders in `models` beside it, or
beside its folder. A job is held against its `allocated_gib`, or else against the simulator on an
A100. Exits with 1 if the target is missed.
"""

import argparse
import csv
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

LOOP = Path(__file__).parent / "scripts/plain_loop.py"
TARGET_SIMULATED, TARGET_MEASURED = 0.005, 0.03


def peak(words: list[str]) -> int | str:
    """Or the message that there is in its place."""
    done = subprocess.run(words, capture_output=True, text=True)
    if not done.stdout:
        return done.stderr.splitlines()[-1]
    return int(json.loads(done.stdout)["memory"]["peak_allocated_bytes"])


def error_of(program: str, model: Path, row: dict[str, str]) -> float | str:
    options, on_gpu = row["options"].split(), ["--gpu", "a100", "--json"]
    if options[0] == "--gpu":
        on_gpu[1], options = options[1], options[2:]
    if "allocated_gib" in row:
        expected: int | str = int(float(row["allocated_gib"]) * 2**30)
    else:
        expected = peak([program, "plan", str(model), *on_gpu, *options])
    python = [sys.executable]
    if "--gpus" in options:
        place = options.index("--gpus")
        python += ["-m", "torch.distributed.run", "--nproc-per-node", options[place + 1]]
        del options[place : place + 2]
    dry = peak([program, "dry-run", *on_gpu, "--", *python, str(LOOP), str(model), *options])
    if isinstance(dry, str) or isinstance(expected, str):
        return dry if isinstance(dry, str) else str(expected)
    return dry / expected - 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--trainfit", default="trainfit")
    parser.add_argument("--only", default="", help="a regular expression, which a row must match")
    given = parser.parse_args()
    errors, jobs, within = [], 0, 0
    for table in given.tables:
        header, *lines = table.read_text().splitlines()
        target = TARGET_MEASURED if "allocated_gib" in header else TARGET_SIMULATED
        for row in csv.DictReader([header, *filter(re.compile(given.only).search, lines)]):
            places = (folder / "models" / row["model"] for folder in table.resolve().parents)
            error = error_of(given.trainfit, next(filter(Path.exists, places)), row)
            jobs += 1
            if isinstance(error, float):
                errors.append(abs(error))
                within += abs(error) <= target
            shown = error if isinstance(error, str) else f"{error:+.2%}"
            print(shown, row["model"], row["options"], flush=True)
    print(f"{within} of {jobs} within the target; {jobs - len(errors)} did not run")
    print(f"median {statistics.median(errors):.2%}, worst {max(errors):.2%}")
    return 0 if within == jobs else 1


if __name__ == "__main__":
    sys.exit(main())
