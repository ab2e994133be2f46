"""The part of the package that needs no PyTorch."""

import copy
import json
import os
import pickle
import subprocess
import sys
import time
import typing
from pathlib import Path

import pytest

import trainfit

DRIVER = Path(__file__).parents[2] / "build/tests/driver"


def run_python(code, **variables):
    environment = {**os.environ, **variables}
    environment.pop("CUDA_VISIBLE_DEVICES")
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_and_planning_leave_torch_alone():
    code = "from trainfit import *; import sys; plan('gpt2'); measure(int); gpu_memory()"
    assert run_python(f"{code}; print('torch' in sys.modules)") == "False\n"


def test_only_what_is_listed_is_public():
    package = Path(trainfit.__file__).parent
    assert not [*package.glob("[!_]*.py"), *package.glob("[!_]*/*.py")]
    assert {name for name in dir(trainfit) if name[0] != "_"} == set(trainfit.__all__)
    assert trainfit.InputError.__module__ == "trainfit"


def test_keywords_are_flags():
    plan = trainfit.plan(
        "llama-3.1-8b",
        method="qlora",
        checkpointing=True,
        double_quant=False,
        lora_targets=["q_proj", "v_proj"],
        gpu="rtx4090",
        seq=None,
    )
    assert plan.fit.verdict == "fits"
    assert (plan.job.lora_targets, plan.job.double_quant) == ("q_proj,v_proj", False)
    assert (
        plan["memory"]["at_peak"].weight_bytes
        == plan.to_dict()["memory"]["at_peak"]["weight_bytes"]
    )
    assert str(plan).startswith("FITS on rtx4090")
    assert pickle.loads(pickle.dumps(plan)) == copy.deepcopy(plan) == plan


def test_a_list_is_a_command():
    words = ["trl", "dpo", "--model_name_or_path", Path("gpt2"), "--max_length", 64]
    plan = trainfit.plan(words, gpu="t4")
    assert (plan.job.task, plan.job.seq) == ("dpo", 64)
    assert trainfit.fit(words, gpu="t4")[0].plan.job.seq == 64
    with pytest.raises(trainfit.InputError, match="dry-run"):
        trainfit.plan(("python", "train.py"))


def test_fit_lists_candidates_with_their_plans():
    job = {"gpu": "l4", "seq": 4096, "batch": 8}
    found = trainfit.fit("llama-3.2-1b", **job)
    assert {candidate.plan.fit.verdict for candidate in found} == {"fits"}
    assert found[0].changes == trainfit.plan("llama-3.2-1b", **job).remedy.changes
    assert_typed(found)


def assert_typed(section):
    for key in typing.get_type_hints(type(section)):
        assert key.startswith("_") or key in section, f"{type(section).__name__}.{key}"
    for key in section.keys():  # noqa: SIM118
        for value in section[key] if isinstance(section[key], list) else [section[key]]:
            if isinstance(value, trainfit.Section):
                assert_typed(value)


def test_every_annotated_key_is_in_the_json():
    with trainfit.Monitor().sample() as used:
        pass
    results = (
        trainfit.plan("gpt2", gpu="t4"),
        trainfit.gpus(),
        trainfit.models(),
        trainfit.devices(),
    )
    for result in (*results, trainfit.budget(1, 1), trainfit.measure(int), used):
        assert_typed(result)


def test_catalogues_and_budget():
    assert (
        trainfit.gpus("NVIDIA GeForce RTX 4090").id == trainfit.gpus("rtx4090")[0].id == "rtx4090"
    )
    assert len(trainfit.gpus()) > 50
    assert trainfit.gpus("t4")[0] in trainfit.gpus()
    assert trainfit.gpus("t4")[0] not in trainfit.gpus("l4")
    assert [device.type for device in trainfit.devices()][-1] == "cpu"
    assert trainfit.budget("2GiB", "1GiB", free="10GiB").items == 6
    assert trainfit.gpu_memory("cpu").allocated_bytes is None


def test_errors_carry_the_librarys_message(tmp_path):
    with pytest.raises(ValueError, match="did you mean --lora-rank"):
        trainfit.plan("gpt2", lora_rnk=8)
    with pytest.raises(trainfit.InputError, match="NUL"):
        trainfit.plan("gpt2\0x")
    with pytest.raises(trainfit.TrainfitError, match="not a regular file"):
        trainfit.models().save(tmp_path)


def test_save_sorts_keys_and_makes_folders(tmp_path):
    plan = trainfit.plan("gpt2")
    plan.save(tmp_path / "é" / "plan.json")
    stored = json.loads((tmp_path / "é" / "plan.json").read_text())
    assert stored == plan.to_dict()
    assert list(stored["memory"]) == sorted(stored["memory"])


def test_checkpoint_size_of_paths(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "a").write_bytes(b"123")
    (tmp_path / "inner" / "b").write_bytes(b"4567")
    paths = tmp_path / "a", str(tmp_path), tmp_path / "absent", None
    assert [trainfit.checkpoint_size(path) for path in paths] == [3, 7, None, None]


def test_measure_calls_in_order_and_times_only_the_step():
    calls = []

    def setup():
        calls.append("s")
        time.sleep(0.02)

    timing = trainfit.measure(
        lambda: calls.append("c"),
        2,
        5,
        items=4,
        warmup_seconds=0,
        setup=setup,
        synchronize=lambda: calls.append("w"),
    )
    assert "".join(calls) == "swcw" * 7
    assert len(timing.samples_ms) == timing.repeat == 5
    assert timing.min_ms < 20
    assert timing.mean_item_us == pytest.approx(timing.mean_ms * 250)


def test_measure_warms_up_by_time_and_counts_every_call():
    calls, began = [], []

    def step():
        calls.append("c")
        began.append(time.monotonic())

    timing = trainfit.measure(
        step, 1, 5, setup=lambda: calls.append("s"), synchronize=lambda: calls.append("w")
    )
    assert "".join(calls) == "swcw" * (timing.warmup + 5)
    assert began[timing.warmup] - began[0] >= 0.1


@pytest.mark.parametrize("bad", [{"warmup": -1}, {"repeat": 1}, {"items": 0}, {"device": "tpu"}])
def test_measure_refuses_before_any_call(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        trainfit.measure(lambda: pytest.fail("called"), **bad)


def test_measure_passes_exceptions_on_and_stops_its_thread():
    def interrupt():
        raise KeyboardInterrupt

    threads = len(os.listdir("/proc/self/task"))
    with pytest.raises(KeyboardInterrupt):
        trainfit.measure(interrupt)
    time.sleep(0.2)  # a joined thread stays listed for a moment
    assert len(os.listdir("/proc/self/task")) <= threads


def test_monitor_fills_in_a_block_that_raises():
    monitor = trainfit.Monitor(interval_ms=10)
    with pytest.raises(KeyError), monitor.sample("outer") as outer, monitor.sample() as inner:
        time.sleep(0.05)
        raise KeyError
    assert outer.region == "outer"
    assert outer.duration_seconds >= inner.duration_seconds >= 0.05
    assert outer.energy_joules is None
    assert not monitor.available()
    with monitor.sample() as cut_short:
        whole = monitor.close()
    assert cut_short.complete
    assert monitor.close() is whole
    with pytest.raises(ValueError, match="closed"), monitor.sample():
        pass


def test_a_monitor_and_a_report_compare_with_a_plan(tmp_path):
    plan, record = trainfit.plan("gpt2", gpu="cpu", steps=3), tmp_path / "run.jsonl"
    steps = []
    with trainfit.Monitor(plan=plan, record=record) as monitor:
        for _ in range(3):
            with monitor.sample("step") as step:
                time.sleep(0.02)
            steps.append(step.duration_seconds)
    assert step.comparison is None
    for used in monitor.close(), trainfit.report(record, plan=plan):
        assert used.comparison.step_seconds.measured == pytest.approx(sum(steps[1:]) / 2)
        assert used.comparison.memory_bytes.predicted == plan.memory.peak_device_bytes
        assert used.comparison.memory_bytes.measured == used.host.peak_memory_bytes
    assert trainfit.report(record).comparison is None
    with pytest.raises(trainfit.InputError, match="not a plan"):
        trainfit.Monitor(plan=trainfit.models())


def test_a_block_that_raises_corrects_no_profile(tmp_path):
    plan, profile = trainfit.plan("gpt2", gpu="t4"), tmp_path / "profile.json"
    monitor = trainfit.Monitor(plan=plan, step_seconds=1, correct_profile=profile)
    with pytest.raises(KeyError), monitor:
        raise KeyError
    assert any("the run failed" in each for each in monitor.close().warnings)
    assert not profile.exists()


def test_monitor_reads_the_stand_in_gpu():
    code = """
import time, trainfit
with trainfit.Monitor() as monitor, monitor.sample() as used:
    time.sleep(0.3)
    print(monitor.available(), trainfit.gpu_memory(0).total_bytes >> 20)
print(used.energy_joules > 0, used.devices[0].gpu)
"""
    printed = run_python(code, LD_LIBRARY_PATH=str(DRIVER), STANDIN_GPUS="Tesla T4:15360:75")
    assert printed.split() == ["True", "15360", "True", "t4"]


def test_pages_and_trace_events_are_keywords(tmp_path):
    plan = trainfit.plan("gpt2", gpu="t4", html=tmp_path / "plan", trace_events=tmp_path / "step")
    assert plan.to_dict() == trainfit.plan("gpt2", gpu="t4").to_dict()
    assert json.loads((tmp_path / "step").read_text())["traceEvents"]
    trainfit.fit("gpt2", gpu="t4", html=tmp_path / "fit")
    trainfit.Monitor(record=tmp_path / "run.jsonl").close()
    trainfit.report(tmp_path / "run.jsonl", html=tmp_path / "report")
    for command in ("plan", "fit", "report"):
        assert f"trainfit {command}</title>" in (tmp_path / command).read_text()
