"""Finds or builds the trainfit that is checked, with no network."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .isolation import end_group

ROOT = Path(__file__).resolve().parents[2]
PROGRAM, LIBRARY, FINGERPRINT = "trainfit", "libtrainfit.so", "fingerprint"
CARRIED = ("yaml", "csv", "utf8proc")
# pip puts cmake, ninja and trainfit beside the interpreter.
SEARCH_PATH = os.pathsep.join(
    [os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]
)


class Unavailable(Exception):
    pass


class Trainfit(NamedTuple):
    origin: str
    program: Path
    library: Path
    package_parent: Path


def _call(command: list[object], deadline: float) -> str:
    try:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env={"CFLAGS": "-O2", **os.environ, "PATH": SEARCH_PATH},
            start_new_session=True,
        )
    except OSError as fault:
        raise Unavailable(f"cannot run {command[0]}: {fault.strerror}") from None
    try:
        said = process.communicate(timeout=max(0, deadline - time.monotonic()))[0]
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{command[0]} ran out of time") from None
    finally:
        if process.returncode is None:
            end_group(process)
    if process.returncode:
        lines = said.splitlines()
        first = next((i for i, line in enumerate(lines) if "error" in line.lower()), -8)
        raise Unavailable(f"{command[0]} failed: {' '.join(' '.join(lines[first:][:8]).split())}")
    return said.strip()


def fingerprint() -> str:
    """Of all that the program is built from; a copy of the tree may have no git."""
    digest = hashlib.sha256()
    for folder in ("cli", "core", "data", "host", "include", "preload"):
        for path in sorted(filter(Path.is_file, (ROOT / folder).rglob("*"))):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _compile(folder: Path, unpacked: Path | None, deadline: float) -> Trainfit:
    # No link-time optimization, which would take twice as long.
    flags = ["-DCMAKE_BUILD_TYPE=None"]
    if unpacked:
        flags.append(f"-DTRAINFIT_UNPACKED={unpacked}")
    if not shutil.which("make", path=SEARCH_PATH) and shutil.which("ninja", path=SEARCH_PATH):
        flags.append("-GNinja")
    _call(["cmake", "-S", ROOT, "-B", folder, *flags], deadline)
    jobs, targets = min(16, os.cpu_count() or 1), ["trainfit", "trainfit_shared"]
    _call(["cmake", "--build", folder, "-j", jobs, "--target", *targets], deadline)
    origin = "built here" + (", with the prepared libraries" if unpacked else "")
    return Trainfit(origin, folder / PROGRAM, folder / LIBRARY, ROOT / "python")


def prepare(kit: Path) -> None:
    """Gathers the libraries, and builds a trainfit for a machine that has no compiler."""
    deadline = time.monotonic() + 1800
    with tempfile.TemporaryDirectory() as scratch:
        for name in CARRIED:
            whole = Path(scratch, name)
            _call(["sh", ROOT / "scripts/unpack-package", f"lib{name}-dev", whole], deadline)
            for pattern in (
                "usr/include/*.h",
                f"usr/lib/*/lib{name}.a",
                "usr/share/doc/*/copyright",
            ):
                for path in whole.glob(pattern):
                    copy = kit / path.relative_to(scratch)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(path, copy)
        # The build leaves yyjson's source in the kit.
        built = _compile(Path(scratch, "build"), kit, deadline)
        for path in (built.program, built.library):
            shutil.copy(path, kit)
    (kit / FINGERPRINT).write_text(fingerprint())


def _in_folder(folder: Path) -> Trainfit:
    for name in (PROGRAM, LIBRARY):
        if not (folder / name).is_file():
            raise Unavailable(f"{folder} has no {name}")
    return Trainfit("given", folder / PROGRAM, folder / LIBRARY, ROOT / "python")


def _prepared(kit: Path, folder: Path) -> Trainfit:
    if not (kit / FINGERPRINT).is_file() or (kit / FINGERPRINT).read_text() != fingerprint():
        raise Unavailable(f"{kit} has no trainfit that was built from this source")
    for name in (PROGRAM, LIBRARY):  # which may have lost their modes on the way here
        Path(shutil.copy(kit / name, folder)).chmod(0o755)
    return _in_folder(folder)._replace(origin="prepared")


def _installed() -> Trainfit:
    found = importlib.util.find_spec("trainfit")
    program = shutil.which(PROGRAM, path=Path(sys.executable).parent) or shutil.which(PROGRAM)
    if not (found and found.origin and program):
        raise Unavailable("no trainfit is installed for this Python")
    package = Path(found.origin).parent
    library = os.environ.get("TRAINFIT_LIBRARY") or package / LIBRARY
    return Trainfit("installed", Path(program).resolve(), Path(library).resolve(), package.parent)


def obtain(
    given: str | None, kit: Path, folder: Path, seconds: float
) -> tuple[Trainfit, list[str]]:
    """The first trainfit that starts, and why each way before it gave none."""
    deadline = time.monotonic() + seconds
    ways: list[Callable[[], Trainfit]] = [
        lambda: _compile(folder / "build", None, deadline),
        lambda: _prepared(kit, folder),
    ]
    if kit.is_dir():
        ways.insert(0, lambda: _compile(folder / "build-prepared", kit, deadline))
    if given:
        ways = [_installed if given == "installed" else lambda: _in_folder(Path(given).resolve())]
    causes: list[str] = []
    for way in ways:
        try:
            found = way()
            _call([found.program, "--version"], time.monotonic() + 10)
            return found, causes
        except Unavailable as cause:
            causes.append(str(cause))
    remedy = "Run scripts/gpu-check --prepare where there is a network, or give --trainfit."
    raise Unavailable("\n  ".join(["there is no trainfit to check:", *causes, remedy]))
