#!/usr/bin/env python3
"""Give trainfit the worst input on each side of each limit, under a cap of 256 MiB.

    bench/limits.py [--program build/trainfit] [--untimed]

Input past a limit must be refused by name within a second. Input just under one must be read.
Exits with 1 otherwise. The tests run this with --untimed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MIB = 1 << 20
CAP = 256 * MIB
NODES = 1_000_000
LLAMA = {"model_type": "llama", "hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1}
TRACE = '{"format":"trainfit-trace","version":1,"x":%s}\n'
RECORD = '{"format":"trainfit-record","version":1,"started":0,"gpus":[]}\n'

# FILE stands for the input.
CONFIG = "plan FILE --gpu h100"
YAML_READERS = [CONFIG, "plan gpt2 --deepspeed FILE", "plan gpt2 --accelerate FILE"]
JSON_READERS = [*YAML_READERS, "plan .", "plan gpt2 --profile FILE", "report r --plan FILE"]
PRICES = "fit gpt2 --gpu h100 --steps 9 --prices FILE"


class Case(NamedTuple):
    what: str
    commands: list[str]
    refusal: str | None  # words of the message; None if the input is within the limits
    text: str = ""
    file: str = "config.json"


def listed(item: str, count: int) -> str:
    return "[" + ",".join([item] * count) + "]"


def keyed(count: int, value: str = "0") -> str:
    return "{" + ",".join(f'"{i:x}": {value}' for i in range(count)) + "}"


def config(extra: str = "0", **keys: object) -> str:
    """Six values, and the extra one. As YAML it is the same."""
    return json.dumps(LLAMA | keys)[:-1] + f', "x": {extra}}}'


def tree_cases(kind: str, readers: list[str]) -> Iterator[Case]:
    room = NODES - 6
    values = "limit of 1,000,000 values"
    padding = 16 * MIB - len(config('""'))
    for what, refusal, extra in [
        ("16 MiB and a byte", "limit of 16 MiB", '"' + "a" * (padding + 1) + '"'),
        ("16 MiB", None, '"' + "a" * padding + '"'),
        ("65 levels", "limit of 64 levels", "[" * 64 + "]" * 64),
        ("64 levels", None, "[" * 63 + "]" * 63),
        ("16 MiB of [", "limit of 64 levels", "[" * padding),
        ("16 MiB of zeros", values, listed("0", padding // 2)),
        ("16 MiB of {}", values, listed("{}", padding // 3)),
        ("1,000,001 values", values, listed("0", room + 1)),
        ("1,000,000 values", None, listed("0", room)),
        ("1,000,001 keys", values, keyed(room + 1)),
        ("1,000,000 keys", None, keyed(room, '"a"')),
        ("1,000,000 lists", None, listed("[]", room)),
        ("1,000,000 objects", None, listed("{}", room)),
        ("small objects", None, listed(keyed(12, '"a"'), room // 13)),
        ("too many of those", values, listed(keyed(12, '"a"'), room // 13 + 1)),
    ]:
        commands = readers if refusal else [CONFIG]
        yield Case(f"{kind}: {what}", commands, refusal, config(extra), f"config.{kind}")


def json_cases() -> Iterator[Case]:
    skips = {"quant_method": "awq", "modules_to_not_convert": ["norm"] * (NODES - 100)}
    yield Case("json: the longest skip list", [CONFIG], None, config(quantization_config=skips))
    for what, quote in [("a comment", '/* " */ 0'), ("single quotes", "'\"'")]:
        text = config(f"[{quote},{listed('0', 7 * MIB)}]")
        yield Case(f"json: values hidden by {what}", [CONFIG], "1,000,000 values", text)
    yield Case("json: 15 MiB of colons", [CONFIG], None, config('"' + ":" * (15 * MIB) + '"'))


def yaml_cases() -> Iterator[Case]:
    laughs = "a0: &a0 [0]\n" + "".join(
        f"a{i + 1}: &a{i + 1} {listed(f'*a{i}', 10)}\n" for i in range(9)
    )
    merges = f"a: &a {keyed(1000)}\nb: {listed('{<<: *a}', 2000)}"
    for what, refusal, text in [
        ("a billion laughs", "1,000,000 values after aliases", laughs),
        ("merges", "1,000,000 values after aliases", merges),
        ("a long alias", "16 MiB after aliases", f"a: &a {'a' * MIB}\nb: {listed('*a', 99999)}"),
        ("anchors", "100,000 anchors", "".join(f"- &{i} 0\n" for i in range(NODES))),
        ("directives", "%TAG", "".join(f"%TAG !{i}! a\n" for i in range(NODES)) + "---\na: 1"),
    ]:
        yield Case(f"yaml: {what}", YAML_READERS, refusal, text, "config.yaml")


def line_cases() -> Iterator[Case]:
    report = ["report FILE"]
    deep, levels = "[" * 64 + "]" * 64, "limit of 64 levels"
    yield Case("trace: 65 levels", [CONFIG], levels, TRACE % deep)
    yield Case("record: 65 levels", report, levels, f'{RECORD}{{"x":{deep}}}\n')
    yield Case("trace: values", [CONFIG], "1,000,000 values", TRACE % listed("0", 7 * MIB))
    yield Case("trace: a long line", [CONFIG], "16 MiB", TRACE % listed("0", 8 * MIB))
    yield Case("trace: 513 MiB", [CONFIG], "limit of 512 MiB", file="huge.trace")
    yield Case("record: a long line", report, "limit of 1 MiB", config(listed("0", 8 * MIB)))
    yield Case("record: blank lines", report, "not a trainfit record", "\n" * (16 * MIB))
    yield Case("prices: 16 MiB and a byte", [PRICES], "limit of 16 MiB", "a" * (16 * MIB + 1))
    yield Case("prices: rows", [PRICES], "limit of 100,000 rows", "t4,1\n" * (3 * MIB))
    endless = [command for command in JSON_READERS if "FILE" in command]
    yield Case("endless", [*endless, PRICES, "plan -"], "limit of 16 MiB", file="/dev/zero")
    yield Case("endless", report, "limit of 1 MiB", file="/dev/zero")


def job_cases() -> Iterator[Case]:
    layers, gpus, bits = "4,096", "65,536", "63 bits"
    launcher = ["plan gpt2 --accelerate FILE"]
    for kind in ("json", "yaml"):
        file = f"config.{kind}"
        wide = config(hidden_size=1 << 30, intermediate_size=1 << 30)
        many = json.dumps({"distributed_type": "MULTI_GPU", "num_processes": 65537})
        yield Case(f"{kind}: 4,097 layers", [CONFIG], layers, config(num_hidden_layers=4097), file)
        yield Case(f"{kind}: 65,537 GPUs", launcher, gpus, many, file)
        yield Case(f"{kind}: overflow", [CONFIG], bits, wide, file)
    yield Case("4,096 layers", ["plan --gpu h100 mlp:" + ",".join("4" * 4097)], None)
    yield Case("4,097 layers", ["plan mlp:" + ",".join("4" * 4098)], layers)
    yield Case("65,537 GPUs", ["plan gpt2 --gpus 65537"], gpus)
    yield Case("65,536 GPUs", ["plan gpt2 --gpu h100 --gpus 65536 --sharding fsdp"], None)
    overflows = ["plan FILE --seq 1073741824 --attention eager", "plan gpt2 --batch 1e15"]
    yield Case("overflow", overflows, bits, config(num_attention_heads=32))
    yield Case("overflow", ["plan gpt2 --gpu-memory 8388608T", "plan gpt2 --tokens 1e19"], bits)
    stepped = ["plan FILE --sharding zero3"]
    yield Case("ZeRO's groups", stepped, "", config(hidden_size=1 << 24))


def all_cases() -> Iterator[Case]:
    yield from tree_cases("json", JSON_READERS)
    yield from json_cases()
    yield from tree_cases("yaml", YAML_READERS)
    yield from yaml_cases()
    yield from line_cases()
    yield from job_cases()


def run(program: str, command: str, folder: str) -> tuple[subprocess.CompletedProcess[str], float]:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    with open("/dev/zero", "rb") as endless:
        start = time.perf_counter()
        done = subprocess.run(
            [program, *command.split()],
            stdin=endless,
            capture_output=True,
            text=True,
            check=False,
            cwd=folder,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            preexec_fn=cap,
        )
    return done, time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description="Check and time the limits.")
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build/trainfit"))
    parser.add_argument("--untimed", action="store_true", help="judge only the answers")
    args = parser.parse_args()

    met = True
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "huge.trace").write_text(TRACE % 0)
        os.truncate(Path(folder, "huge.trace"), 513 * MIB)
        for case in all_cases():
            if case.text:
                Path(folder, case.file).write_text(case.text)
            slowest = 0.0
            for command in case.commands:
                words = command.replace("FILE", case.file)
                done, seconds = run(os.path.abspath(args.program), words, folder)
                slowest = max(slowest, seconds)
                if case.refusal:
                    right = done.returncode == 2 and case.refusal in done.stderr and not done.stdout
                else:
                    right = done.returncode in (0, 1) and bool(done.stdout)
                if not right:
                    print(f"WRONG: {words[:80]} gave {done.returncode}: {done.stderr.strip()}")
                met &= right
            late = not args.untimed and case.refusal is not None and slowest > 1
            verdict = "refused" if case.refusal else "read"
            print(f"{slowest * 1e3:5.0f} ms  {verdict:7}  {case.what}{'  TOO SLOW' * late}")
            met &= not late
    print(f"Targets: {'met' if met else 'missed'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
