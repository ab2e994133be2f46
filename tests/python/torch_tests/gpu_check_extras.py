"""Checks that test_gpu_check.py adds to those of scripts/gpu-check."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import torch
from gpu_check import device, jobs, training
from gpu_check.findings import GIB, MIB, Setup

from trainfit._dry_run import session


def crash(setup, findings):
    findings.match("before", 1, "itself", 1)
    ctypes.string_at(0)


def hang(setup, findings, pid_file):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    Path(pid_file).write_text(str(child.pid))
    child.wait()


def run_out(setup, findings):
    raise torch.cuda.OutOfMemoryError(f"no room, says {Path.home()}/x.py on {os.uname().nodename}")


def train_without(setup, findings, package, name):
    sys.modules[package] = None
    training.train(setup, findings, name)


def train_with_a_leak(setup, findings):
    """Holds 4 MiB that no plan knows of."""
    make, kept = torch.optim.AdamW, []

    def leaky(*arguments, **keywords):
        if not session.current():  # a rehearsal would see it
            kept.append(torch.ones(MIB))
        return make(*arguments, **keywords)

    torch.optim.AdamW = leaky
    training.train(setup, findings, "torch-mlp")


class CardSetup(Setup):
    small = False


def on_a_pretend_card(setup, findings, function, *arguments):
    """A check's branches for a GPU, with tensors on the CPU. torch.cuda's functions answer with
    constants, and refuse calls that their real signatures would."""
    answers = {
        "synchronize": None,
        "empty_cache": None,
        "reset_peak_memory_stats": None,
        "set_per_process_memory_fraction": None,
        "mem_get_info": (70 * GIB, 80 * GIB),
        "memory_allocated": GIB,
        "memory_reserved": 0,
        "max_memory_allocated": 2 * GIB,
        "max_memory_reserved": 3 * GIB,
        "memory_snapshot": [{"is_expandable": False}],
        "memory_stats": {"num_alloc_retries": 0},
    }
    for name, answer in answers.items():
        mock.patch.object(torch.cuda, name, autospec=True, return_value=answer).start()
    training.device_named = lambda _: device.Cuda()
    training.TIMED_SECONDS = 0.5
    training.sizes = lambda *_: [jobs.Size(256, 1, 16, 2)]
    training.choose_largest = lambda *_: jobs.Size(256, 1, 16, 2)
    jobs.VOCABULARIES.update(dict.fromkeys(jobs.VOCABULARIES, 500))
    card = CardSetup(**vars(setup) | {"hardware": {"gpu": "auto"}, "folder": "none"})
    getattr(training, function)(card, findings, *arguments)
    findings.detail(
        caps=[call.args for call in torch.cuda.set_per_process_memory_fraction.mock_calls]
    )
