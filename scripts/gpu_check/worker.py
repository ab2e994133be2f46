"""Runs each check named on standard input, and answers with its exit status.

The arguments are modules to import first. Each check is then a fork, which spares it seconds of
importing and gives it a CUDA context and an allocator of its own.
"""

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import sys
import tempfile
import traceback
from pathlib import Path

from .findings import Findings, Setup, Skipped


def run(folder: Path) -> None:
    task = json.loads((folder / "task.json").read_text())
    findings = Findings(folder / "findings.json")
    tempfile.tempdir = str(folder)  # which is removed however the check ends
    module, function = task["function"].split(":")
    try:
        check = getattr(importlib.import_module(module), function)
        check(Setup(**task["setup"]), findings, *task["arguments"])
    except Skipped as reason:
        findings.end("skipped", str(reason))
    except Exception as error:
        findings.note(*traceback.format_tb(error.__traceback__)[1:][-6:])
        status = "out_of_memory" if "OutOfMemory" in type(error).__name__ else "failed"
        findings.end(status, f"{type(error).__name__}: {error}"[:1000])
    else:
        findings.end("done")


def run_in_fork(folder: Path) -> int:
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        faulthandler.enable(all_threads=False)
        os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
        run(folder)
        os._exit(0)
    finally:
        os._exit(1)


def main() -> None:
    answers = os.dup(1)
    os.dup2(2, 1)  # imports may print
    for name in sys.argv[1:]:
        with contextlib.suppress(Exception):  # the check that needs it says what is wrong
            importlib.import_module(name)
    gc.freeze()  # or each fork would copy all that was imported, as it collects
    for line in sys.stdin:
        os.write(answers, b"%d\n" % run_in_fork(Path(line.rstrip("\n"))))


if __name__ == "__main__":
    main()
