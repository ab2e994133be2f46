"""Trains jobs, and compares them with their plans."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

import trainfit

from . import smi
from .device import OutOfMemory, Step, device_named
from .findings import GIB, MIB, Findings, Json, Setup, Skipped
from .jobs import JOBS, OTHERWISE_ON_A_CPU, Job, Size, sizes
from .load import repeat_for
from .subject import Subject, need

TORCH = "PyTorch"
ALLOCATED, RESERVED, TIME, ENERGY = 0.05, 0.1, 0.4, 0.5
TIMED_SECONDS = 3  # an energy counter moves about every 100 ms
# A job leaves room for a plan that is too low, and its steps are short enough to take several.
HEADROOM, LONGEST_STEP_SECONDS = 0.3, 1.0
PROBE_LEAST_BATCH, PROBE_STEP_SECONDS, CAP_BYTES, SMALL_CAP_BYTES = 8, 4.0, 6 * GIB, 24 * MIB


def _step_seconds(setup: Setup, subject: Subject, size: Size, plan: trainfit.Plan) -> float:
    """For sizing alone. A GPU that the catalogue lacks has a speed only by its profile."""
    return plan.speed.step_seconds or _profiled_seconds(setup, subject, size) or 0


def _profiled_seconds(setup: Setup, subject: Subject, size: Size) -> float | None:
    if not setup.profile.exists():
        return None
    return subject.plan(size, profile=setup.profile).speed.step_seconds


def _usable_bytes(setup: Setup, limit: Json) -> int:
    return trainfit.plan("mlp:2,2", **setup.hardware, **limit).fit.usable_bytes or 0


def _unbounded(subject: Subject, size: Size) -> trainfit.Plan:
    """A plan that does not fit looks for a remedy, which is too slow for trying many sizes."""
    return subject.plan(size, gpu_memory="16TiB")


def choose(setup: Setup, subject: Subject, job: Job) -> Size:
    room = _usable_bytes(setup, {}) * (1 - HEADROOM)
    for size in sizes(job, setup.small):
        plan = _unbounded(subject, size)
        if plan.memory.peak_reserved_bytes <= room and (
            setup.small or _step_seconds(setup, subject, size, plan) <= LONGEST_STEP_SECONDS
        ):
            return size
    raise Skipped("no size of this job suits the memory that is free")


def choose_largest(setup: Setup, subject: Subject, job: Job, limit: Json) -> Size:
    """The widest model whose largest batch is no handful, at that batch."""
    room = _usable_bytes(setup, limit)
    for size in sizes(job._replace(batch=PROBE_LEAST_BATCH), setup.small, PROBE_LEAST_BATCH):
        if _unbounded(subject, size).memory.peak_reserved_bytes > room:
            continue
        size = size._replace(batch=subject.plan(size, **limit).fit.max_batch or size.batch)
        plan = subject.plan(size, **limit)
        if setup.small or _step_seconds(setup, subject, size, plan) <= PROBE_STEP_SECONDS:
            return size
    raise Skipped("no size of this job suits the memory that is free")


def _record(
    findings: Findings, job: Job, subject: Subject, size: Size, plan: trainfit.Plan
) -> None:
    """All that is needed to plan the job again."""
    findings.detail(
        description=f"{job.model}, {plan.model.parameters / 1e6:,.1f}M parameters, "
        f"batch {size.batch} x {size.seq}, {plan.job.precision}",
        model=job.model,
        config=subject.config(size),
        size=size._asdict(),
        options=subject.options | {"precision": plan.job.precision},
        plan={key: plan[key].to_dict() for key in ("memory", "compute", "speed")}
        | {key: plan.fit[key] for key in ("verdict", "usable_bytes", "max_batch")},
    )
    findings.note(*plan.warnings, *(f"Not modelled: {each}" for each in plan.not_modelled))


def _smi_reading(setup: Setup) -> Json:
    with contextlib.suppress(OSError):
        if setup.smi_id:
            return smi.read(setup.smi_id)
    return {}


@contextlib.contextmanager
def _sampled(setup: Setup) -> Iterator[trainfit.Usage]:
    with trainfit.Monitor(device=setup.sensors or "cpu") as monitor, monitor.sample() as used:
        yield used


def train(setup: Setup, findings: Findings, name: str) -> None:
    job, device = JOBS[name], device_named(setup.device)
    used_before = _smi_reading(setup).get("used_bytes")
    subject = Subject(setup, job)
    size = choose(setup, subject, job)
    plan = subject.plan(size)
    _record(findings, job, subject, size, plan)

    build = subject.builder(size, plan)
    steps: list[Step] = []

    def build_and_keep() -> Step:
        steps.append(build())
        return steps[0]

    device.two_steps(build_and_keep)
    findings.detail(after_two_steps=device.peaks()._asdict())
    with _sampled(setup) as used:
        count, seconds = repeat_for(device, steps[0], 0.1 if setup.small else TIMED_SECONDS)
    after, peaks = _smi_reading(setup), device.peaks()
    findings.detail(
        timed_steps=count,
        allocator=device.allocator(),
        sm_clock_mhz=after.get("sm_clock_mhz"),
        used={
            key: used[key]
            for key in ("mean_power_watts", "mean_utilization_percent", "throttled_seconds")
        },
    )

    def compare(key: str, ours: Any, against: str, theirs: Any, tolerance: float | None) -> None:
        if theirs is not None and (ours is not None or not setup.small):
            findings.compare(key, ours, against, theirs, tolerance, required=False)

    # A plan that says what it leaves out has made no promise of memory.
    excused = plan.not_modelled or (setup.small and name in OTHERWISE_ON_A_CPU)
    allocated, reserved = (None, None) if excused else (ALLOCATED, RESERVED)
    memory = plan.memory
    compare("allocated_bytes", memory.peak_allocated_bytes, TORCH, peaks.allocated, allocated)
    compare("reserved_bytes", memory.peak_reserved_bytes, TORCH, peaks.reserved, reserved)
    if peaks.reserved and None not in (used_before, after.get("used_bytes")):
        grown = after["used_bytes"] - used_before
        findings.detail(context_bytes=grown - peaks.reserved)
        compare("device_bytes", memory.peak_device_bytes, "nvidia-smi", grown, reserved)
    # A rehearsal's steps are too short to be held to their time.
    step, timing = seconds / count, None if setup.small else TIME
    compare("step_seconds", plan.speed.step_seconds, "the clock", step, timing)
    joules = used.energy_joules and used.energy_joules / count
    compare("step_joules", plan.speed.energy_joules, "Monitor", joules, timing and ENERGY)
    if profiled := _profiled_seconds(setup, subject, size):
        compare("profiled_step_seconds", profiled, "the clock", step, timing)


def probe(setup: Setup, findings: Findings, name: str, capped: bool, beyond: int) -> None:
    """Runs the largest batch of a plan, or the one `beyond` it."""
    job, device = JOBS[name], device_named(setup.device)
    capped = capped or setup.small
    limit: Json = {"gpu_memory": SMALL_CAP_BYTES if setup.small else CAP_BYTES} if capped else {}
    subject = Subject(setup, job)
    largest = choose_largest(setup, subject, job, limit)
    size = largest._replace(batch=largest.batch + beyond)
    plan = subject.plan(size, **limit)
    _record(findings, job, subject, size, plan)
    findings.detail(**limit)

    usable, free = plan.fit.usable_bytes, device.free_bytes()
    findings.detail(free_bytes=free)
    assert usable
    if capped and free is not None and free < usable + 512 * MIB:
        raise Skipped("too little memory is free for the cap to be what limits the job")
    if capped:
        device.cap(usable)
    elif device.describe()["integrated"]:
        raise Skipped("this GPU's memory is the host's, which must not be filled")
    build, ran = subject.builder(size, plan), True
    try:
        device.two_steps(build)
    except (OutOfMemory, RuntimeError) as error:
        # On a full card, cuBLAS or a kernel's loading can be what finds no room.
        signs = ("out of memory", "ALLOC_FAILED")
        if not isinstance(error, OutOfMemory) and not any(sign in str(error) for sign in signs):
            raise
        findings.note(str(error)[:500])
        ran = False
    findings.detail(peaks=device.peaks()._asdict())
    findings.match("runs", not beyond, TORCH, ran)


def callback(setup: Setup, findings: Findings) -> None:
    transformers = need("transformers")
    need("accelerate")
    job = Job("llama", {"precision": "fp32" if setup.small else "mixed"}, batch=8, width=1024)
    subject = Subject(setup, job)
    size = choose(setup, subject, job)
    precision = subject.plan(size).job.precision
    model = subject.language_model(torch.float32, "sdpa")
    model.config.use_cache = False
    rows = torch.randint(model.config.vocab_size, (4 * size.batch, size.seq))
    arguments = transformers.TrainingArguments(
        setup.folder,
        per_device_train_batch_size=size.batch,
        max_steps=4 if setup.small else 20,
        bf16=precision == "bf16-mixed",
        fp16=precision == "fp16-mixed",
        use_cpu=setup.small,
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
    )
    watcher = trainfit.TrainfitCallback()
    data = [{"input_ids": row, "labels": row} for row in rows]
    transformers.Trainer(model, arguments, train_dataset=data, callbacks=[watcher]).train()

    plan, measured = watcher.plan, watcher.measured
    findings.match("has_plan", plan is not None, "the manual", True)
    if plan and measured:
        _record(findings, job, subject, size, plan)
        findings.match("batch", plan.job.batch, "Trainer", size.batch)
        findings.match("precision", plan.job.precision, "Trainer", precision)
        for name, ours, key, tolerance in (
            ("allocated_bytes", plan.memory.peak_allocated_bytes, "peak_allocated_bytes", RESERVED),
            ("step_seconds", plan.speed.step_seconds, "step_seconds", TIME),
            ("joules", plan.speed.energy_joules, "energy_joules", None),  # with the warm-up
        ):
            findings.compare(f"trainer_{name}", ours, "Trainer", measured[key], tolerance, 0, False)
