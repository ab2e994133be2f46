"""Fails if a table of keys is malformed, or lacks a key that its tool takes."""

import argparse
import importlib
import pkgutil
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from .tables import read_keys, syntax_faults

PACKAGE = Path(__file__).parent
ROOT = PACKAGE.parents[1]
# A key that the first table lacks is sought in the second.
FALLBACKS = {"trl": "trainer", "llama-factory": "trainer", "ms-swift": "trainer"}


def find_tools() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules([str(PACKAGE)])]
    modules = {n: importlib.import_module(f"{PACKAGE.name}.{n}") for n in names if n != "__main__"}
    return {name: module for name, module in modules.items() if hasattr(module, "REQUIREMENT")}


def unpack_release(requirement: str, releases: Path) -> Path:
    """The folder appears only once it is whole, so an interrupted download is made again."""
    folder = releases / requirement.replace("==", "-")
    if folder.is_dir():
        return folder
    print(f"Downloading {requirement} into {releases}", flush=True)
    releases.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=releases) as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
        flags = ["--no-deps", "--ignore-requires-python", "--dest", scratch]
        subprocess.run([*pip, *flags, requirement], check=True)
        (archive,) = Path(scratch).iterdir()
        unpacked = Path(scratch, "unpacked")
        if archive.suffix == ".whl":
            shutil.unpack_archive(archive, unpacked, "zip")
        else:
            shutil.unpack_archive(archive, unpacked, filter="data")
            (unpacked,) = unpacked.iterdir()
        unpacked.rename(folder)
    return folder


def missing_keys(tool: ModuleType, releases: Path, tables: Path) -> Iterator[str]:
    for name, keys in tool.keys(unpack_release(tool.REQUIREMENT, releases)).items():
        paths = [tables / f"{table}.csv" for table in (name, FALLBACKS.get(name)) if table]
        missing = sorted(keys.difference(*map(read_keys, paths)))
        print(f"{name}: {len(keys) - len(missing)} of the {len(keys)} keys of {tool.REQUIREMENT}")
        yield from (f"{paths[0]}: {key} has no row" for key in missing)


def main() -> int:
    tools = find_tools()
    parser = argparse.ArgumentParser("scripts/check-keys", description=__doc__)
    parser.add_argument("--tool", action="append", choices=tools, help="compare only these")
    parser.add_argument("--syntax", action="store_true", help="compare none, and download nothing")
    parser.add_argument("--tables", type=Path, default=ROOT / "data/keys", metavar="FOLDER")
    parser.add_argument("--releases", type=Path, default=ROOT / "build/releases", metavar="FOLDER")
    given = parser.parse_args()
    paths = sorted(given.tables.glob("*.csv"))
    if not paths:
        parser.error(f"{given.tables} has no tables")

    faults = [fault for path in paths for fault in syntax_faults(path)]
    for name in [] if given.syntax else given.tool or tools:
        try:
            faults += missing_keys(tools[name], given.releases, given.tables)
        except (LookupError, OSError, subprocess.CalledProcessError) as error:
            faults.append(f"{tools[name].REQUIREMENT}: {error}")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
