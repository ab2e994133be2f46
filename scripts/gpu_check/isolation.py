"""Runs a check in a process of its own, which may crash or hang."""

import contextlib
import dataclasses
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .findings import Json, Setup


@dataclasses.dataclass(frozen=True)
class Check:
    """`function` is "module:name", and takes a Setup, Findings and `arguments`."""

    name: str
    function: str
    arguments: tuple[object, ...] = ()
    seconds: float = 60
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)


def end_group(process: "subprocess.Popen[Any]") -> None:
    """Ends a process that leads a session, and all that it started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in a driver, it cannot be ended
        process.wait(3)


class Runner:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._worker: subprocess.Popen[bytes] | None = None
        self._started_with: object = None
        self.preload: Sequence[str] = ()

    def close(self) -> None:
        if self._worker:
            end_group(self._worker)
            with contextlib.suppress(OSError):
                for pipe in filter(None, (self._worker.stdin, self._worker.stdout)):
                    pipe.close()
        self._worker = None

    def _exit_status(self, check: Check, folder: Path, seconds: float) -> int | None:
        """None if the time ran out."""
        # Libraries read their variables as they load, so other ones need another worker.
        if self._started_with != (check.environment, self.preload):
            self.close()
        if not self._worker:
            self._started_with = (check.environment, self.preload)
            with (folder / "log").open("w") as log:
                self._worker = subprocess.Popen(
                    [sys.executable, "-u", "-m", "gpu_check.worker", *self.preload],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    bufsize=0,
                    cwd=folder.parent,
                    env={**self._environment, **check.environment},
                    start_new_session=True,
                )
        worker = self._worker
        assert worker.stdin and worker.stdout
        with contextlib.suppress(BrokenPipeError):
            worker.stdin.write(bytes(folder) + b"\n")
        answered = select.select([worker.stdout], [], [], seconds)[0]
        answer = worker.stdout.readline() if answered else b""
        if answer != b"0\n":
            self.close()  # and with it whatever the check left running
        if not answered:
            return None
        return int(answer) if answer else worker.returncode or 1

    def run(self, check: Check, setup: Setup, seconds: float) -> Json:
        folder = Path(tempfile.mkdtemp(dir=setup.folder))
        task = {"function": check.function, "arguments": check.arguments}
        (folder / "task.json").write_text(json.dumps(task | {"setup": dataclasses.asdict(setup)}))
        began = time.monotonic()
        code = self._exit_status(check, folder, seconds)

        found = outcome(check.name, "crashed", f"exited with {code}")
        if code is None:
            found |= {"status": "timed_out", "cause": f"stopped after {seconds:.0f} s"}
        elif code < 0:
            found["cause"] = f"killed by signal {-code} ({signal.strsignal(-code)})"
        with contextlib.suppress(FileNotFoundError):
            found |= json.loads((folder / "findings.json").read_text())
        if code != 0 and (folder / "log").exists():
            lines = (folder / "log").read_text(errors="replace").splitlines()
            found["notes"] += [line[:300] for line in lines[-20:] if line]
        shutil.rmtree(folder, ignore_errors=True)
        return found | {"seconds": round(time.monotonic() - began, 1)}


def outcome(name: str, status: str, cause: str | None) -> Json:
    empty: Json = {"seconds": 0, "figures": [], "notes": [], "details": {}}
    return {"name": name, "status": status, "cause": cause} | empty
