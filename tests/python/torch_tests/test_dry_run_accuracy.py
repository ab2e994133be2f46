"""Dry runs against recorded runs on a CPU, and against the simulator for a GPU."""

import json
import subprocess
from pathlib import Path

import dry_runs
import pytest
from dry_run_inputs import write_data, write_models
from dry_running import TRAINFIT, dry_run, plan_of

LOOP = dry_runs.SCRIPTS / "plain_loop.py"
RECORDED = json.loads((Path(__file__).parents[2] / "data/script-peaks.json").read_text())


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_data(folder)
    write_models(folder)
    return folder


def simulated(folder, *words):
    done = subprocess.run([TRAINFIT, "plan", "--json", *words], cwd=folder, capture_output=True)
    return json.loads(done.stdout)


def peak(plan):
    return plan["memory"]["peak_allocated_bytes"]


@pytest.mark.parametrize("name", dry_runs.RUNS)
def test_the_peak_is_that_of_the_real_run(inputs, name):
    dry = dry_runs.dry_peak(TRAINFIT, name, inputs)
    assert dry == pytest.approx(RECORDED["peak_bytes"][name], rel=dry_runs.TARGET_WORST)


@pytest.mark.parametrize(
    ("model", "gpu", "job"),
    [
        ("llama", "a100", "--batch 8 --grad-accum 3 --optimizer adamw-foreach"),
        ("llama", "t4", "--batch 2 --precision fp32 --method lora --lora-dropout 0.1"),
        ("gpt2", "h100", "--batch 8 --precision bf16-mixed --attention eager --checkpointing"),
        ("llama", "t4", "--precision fp16 --no-autocast --method lora --attention eager"),
        ("llama", "a100", "--batch 2 --method qlora --checkpointing"),
        ("llama", "a100", "--batch 8 --attention flash"),
        ("llama", "h100", "--batch 8 --attention flash --padded"),
        ("experts", "a100", "--batch 8 --optimizer sgd"),
    ],
)
def test_a_gpu_takes_the_paths_that_the_simulator_has(inputs, model, gpu, job):
    words = [model, "--seq", "1024", *job.split()]
    dry = plan_of(dry_run(inputs, "python", LOOP, *words, options=f"--gpu {gpu}"))
    planned = simulated(inputs, *words, "--gpu", gpu)
    assert peak(dry) == pytest.approx(peak(planned), rel=0.005)
    assert dry["fit"]["verdict"] == "fits"
    assert dry["model"]["parameters"] == planned["model"]["parameters"]


@pytest.mark.parametrize("sharding", ["ddp", "fsdp1", "fsdp2"])
def test_torchrun_becomes_one_rank_of_all(inputs, sharding):
    words = ["llama", "--seq", "1024", "--sharding", sharding]
    launch = ["torchrun", "--nnodes", "2", "--nproc-per-node", "4"]
    dry = plan_of(dry_run(inputs, *launch, LOOP, *words))
    assert (dry["job"]["gpus"], dry["job"]["sharding"]) == (8, sharding)
    assert peak(dry) == pytest.approx(
        peak(simulated(inputs, *words, "--gpu", "a100", "--gpus", "8")), rel=0.01
    )
    assert dry["fit"]["verdict"] == "fits"


def test_trl_starts_a_rank_for_each_gpu_that_it_sees(inputs):
    (inputs / "rows").mkdir()
    (inputs / "rows/train.jsonl").write_text("\n".join(40 * [(inputs / "text.jsonl").read_text()]))
    command = "trl sft --model_name_or_path llama --dataset_name rows --output_dir out "
    command += "--gradient_accumulation_steps 8 --per_device_train_batch_size 2 --fsdp"
    plan = plan_of(dry_run(inputs, *command.split(), options="--gpu a100 --gpus 4"))
    assert [plan["job"][key] for key in ("gpus", "sharding", "grad_accum")] == [4, "fsdp2", 8]
    assert plan["fit"]["verdict"] == "fits"
    assert not any("micro-step reduces" in each for each in plan["assumptions"])
