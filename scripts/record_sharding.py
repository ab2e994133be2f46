#!/usr/bin/env python3
"""Record dry runs of the Trainer under DDP, FSDP and DeepSpeed, for tests/data/sharding.jsonl.

    scripts/record_sharding.py SEED COUNT

That file has 50 jobs of seed 1, 24 of seed 2, and 22 each of seeds 3 and 4.
sharding-unseen.jsonl has 17 of seed 5.

The jobs are drawn from the seed. Needs the TRL environment of scripts/make-tool-envs first in PATH.
A job that the libraries refuse is named on standard error, and has no row.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Job = dict[str, Any]
SCRIPT = Path(__file__).parents[1] / "bench/scripts/sharded_trainer.py"
SIZES = """model_type hidden_size intermediate_size num_attention_heads num_key_value_heads head_dim
    vocab_size tie_word_embeddings"""
MODELS = [
    ("llama", 2048, 8192, 32, 8, 64, 128256, True),
    ("llama", 4096, 11008, 32, 32, 128, 32000, False),
    ("llama", 8192, 28672, 64, 8, 128, 32000, False),
    ("qwen2", 3584, 18944, 28, 4, 128, 152064, False),
    ("qwen3", 2560, 9728, 32, 8, 128, 151936, True),
]
SHARDINGS = ("fsdp2", "zero3", "fsdp1", "zero2", "zero3", "fsdp2", "fsdp1", "zero1", "zero3", "ddp")


def draw_fsdp(pick: random.Random, job: Job) -> None:
    job["reshard"] = pick.random() < 0.75
    job["sync-each-batch"] = pick.random() < 0.4
    job["load-on-first-rank"] = pick.random() < 0.5
    job["offload"] = pick.choice(("none", "none", "none", "all"))
    job["fsdp-wrap"] = "layers"
    if job["method"] == "full":
        job["precision"] = "bf16-mixed" if job["autocast"] else "bf16"
        job["fsdp-wrap"] = pick.choice(("layers", "layers", "layers", "none"))
    if job["autocast"] and pick.random() < 0.3:
        job["reduce-precision"] = "fp32"
    if job["gpus"] >= 4 and pick.random() < 0.3:
        job["shard-group"] = job["gpus"] // 2
    if job["sharding"] == "fsdp1":
        job["fsdp-prefetch"] = pick.choice(("before", "after", "none"))
        job["fsdp-forward-prefetch"] = pick.random() < 0.3
        job["fsdp-orig-params"] = pick.random() < 0.5
    elif job["method"] == "qlora":
        job["quant-storage"] = pick.choice(("uint8", "16bit"))


def draw_zero(pick: random.Random, job: Job, hidden: int) -> None:
    third = job["sharding"] == "zero3"
    job["autocast"] = False
    job["offload"] = pick.choice(("none", "none", "optimizer", "all" if third else "none"))
    job["zero-bucket"] = pick.choice((hidden**2, 2 * 10**8, 5 * 10**8))
    job["zero-overlap"] = pick.random() < 0.6
    if pick.random() < 0.25:
        job["reduce-precision"] = "fp32"
    if third:
        job["gather-on-save"] = True
        job["zero-prefetch"] = pick.choice((int(0.9 * hidden**2), 5 * 10**7, 5 * 10**8, 0))
        job["zero-persist"] = pick.choice((10 * hidden, 10**5, 10**6))
        job["zero-live"] = pick.choice((10**9, 10**9, 3 * 10**8))
        job["zero-reuse"] = pick.choice((10**9, 10**9, 10**8, 0))
        job["zero-sub-group"] = pick.choice((10**9, 10**9, 10**8))


def draw(seed: int, index: int) -> tuple[Job, Job]:
    pick = random.Random(f"{seed} {index}")
    config: Job = dict(zip(SIZES.split(), pick.choice(MODELS), strict=True))
    config["num_hidden_layers"] = pick.randint(4, 6)
    job: Job = {
        "sharding": SHARDINGS[index % len(SHARDINGS)],
        "gpus": pick.choice((2, 4, 8, 8, 16)),
        "method": pick.choice(("full", "full", "lora", "qlora")),
        "precision": "bf16",
        "autocast": pick.random() < 0.8,
        "optimizer": pick.choice(("adamw", "adamw", "adamw-foreach")),
        "batch": pick.choice((1, 2)),
        "seq": pick.choice((256, 512, 2048)),
        "grad-accum": pick.choice((1, 2)),
        "checkpointing": pick.random() < 0.7,
    }
    if job["checkpointing"]:
        job["reentrant"] = pick.random() < 0.3
    if pick.random() < 0.3:
        job["eval-batch"] = pick.choice((1, 4))
    if job["method"] != "full":
        job["lora-rank"] = pick.choice((8, 64))
        job["lora-targets"] = pick.choice(("all-linear", "q_proj,v_proj"))
        job["adapter-precision"] = pick.choice(("fp32", "bf16"))
    if job["method"] == "qlora":
        job |= {"kbit-upcast": False, "quant-storage": "16bit"}
    if job["sharding"].startswith("fsdp"):
        draw_fsdp(pick, job)
    elif job["sharding"].startswith("zero"):
        draw_zero(pick, job, config["hidden_size"])
    if pick.random() < 0.2 and job["sharding"] != "ddp" and job["precision"] == "bf16":
        job |= {"loss": "fused", "attention": "flash"}
    can_part = job["method"] == "full" and not config["tie_word_embeddings"]  # or FSDP 1 fails
    if pick.random() < 0.5 and job["sharding"] == "fsdp1" and can_part:
        job |= {"fsdp-wrap": "size", "fsdp-min-params": pick.choice((10**7, 10**8))}
    return config, job


def record(config: Job, job: Job, folder: Path) -> Job | None:
    (folder / "model").mkdir(parents=True)
    (folder / "model/config.json").write_text(json.dumps(config))
    local = str(job.get("shard-group", job["gpus"]))
    rank = {"WORLD_SIZE": str(job["gpus"]), "LOCAL_WORLD_SIZE": local, "RANK": "0"}
    rank |= {"LOCAL_RANK": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    options = ["--json", "--offline", "--gpu", "h200", "--gpus", local, "--save-trace", "dry.trace"]
    done = subprocess.run(
        ["trainfit", "dry-run", *options, "--", "python", SCRIPT, "model", json.dumps(job)],
        cwd=folder,
        env=os.environ | rank,
        capture_output=True,
        text=True,
    )
    words = " ".join(f"{key}={str(value).lower()}" for key, value in job.items())
    (folder / "log").write_text(done.stderr)
    if not done.stdout:
        print(folder.name, words, done.stderr.strip().rpartition("\n")[2], file=sys.stderr)
        return None
    memory = json.loads(done.stdout)["memory"]
    return {
        "config": config,
        "options": words,
        "allocated_bytes": memory["peak_allocated_bytes"],
        "phases": memory["phase_allocated_bytes"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the jobs to run")
    parser.add_argument("--keep", type=Path, help="a folder for each run's log and trace")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for index in given.only or range(given.count):
            folder = (given.keep or Path(scratch)) / f"{given.seed}-{index}"
            if row := record(*draw(given.seed, index), folder):
                print(json.dumps({"run": folder.name, **row}), flush=True)


if __name__ == "__main__":
    main()
