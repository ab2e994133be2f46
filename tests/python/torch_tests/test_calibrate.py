import copy
import io
import json
import random

import models
import numpy as np
import pytest
import torch
from torch import nn

import trainfit

KEYS = """calibration_steps step_time_seconds points_per_sec last_calibration_loss
    validation_seconds checkpoint_size_bytes gpu_memory_allocated_mb gpu_memory_reserved_mb
    gpu_memory_peak_allocated_mb estimated_forward_flops_per_item estimated_train_flops
    estimated_total_seconds estimated_energy_joules"""


@pytest.fixture
def job():
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(7, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 4))
    features = torch.randn(200, 7)
    return model, torch.optim.Adam(model.parameters(), 0.02), features, features[:, :4] * 2


def test_the_report(tmp_path):
    model = models.mlp()
    optimizer, steps = torch.optim.AdamW(model.parameters()), []
    optimizer.register_step_post_hook(lambda *_: steps.append(1))
    data = np.ones((50, 7), "float32"), np.ones((50, 4), "float32")
    report = trainfit.calibrate(model, optimizer, *data, batch_size=64, steps=6, total_steps=1000)
    report.save(tmp_path / "new" / "report.json")
    stored = json.loads((tmp_path / "new" / "report.json").read_text())

    assert set(KEYS.split()) <= set(stored) and list(stored) == sorted(stored)
    forward = sum(2 * a * b + b for a, b in ((7, 256), (256, 256), (256, 4)))
    assert stored["estimated_forward_flops_per_item"] == forward
    assert stored["estimated_train_flops"] == 3 * forward * 64 * 1000
    assert stored["gpu_memory_allocated_mb"] is None
    assert len(steps) == report.calibration_steps == 6
    assert 1 < report.checkpoint_size_bytes / (3 * 4 * 68868) < 1.05


def test_it_trains_and_the_seed_repeats_it(job):
    def last_loss(steps, seed):
        return trainfit.calibrate(*job, batch_size=32, steps=steps, seed=seed).last_calibration_loss

    assert last_loss(60, 0) == last_loss(60, 0) != last_loss(60, 1)
    assert last_loss(60, 0) < last_loss(1, 0) / 3


@pytest.mark.parametrize("failure", [None, RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("stepped", [False, True])
def test_everything_is_restored(job, failure, stepped):
    model, optimizer, features, _ = job
    if stepped:
        model(features).sum().backward()
        optimizer.step()
    model.eval()
    calls = []

    def loss(outputs, targets):
        calls.append((random.random(), np.random.rand()))
        optimizer.param_groups[0]["lr"] /= 2
        if failure and len(calls) == 3:
            raise failure
        return nn.functional.l1_loss(outputs, targets)

    def tensors():
        gradients = [each.grad for each in model.parameters()]
        return model.state_dict(), optimizer.state_dict()["state"], gradients, torch.get_rng_state()

    def others():
        modes = [each.training for each in model.modules()]
        return optimizer.param_groups[0]["lr"], modes, random.getstate(), np.random.get_state()[2]

    before = copy.deepcopy(tensors()), others()
    if failure:
        with pytest.raises(failure):
            trainfit.calibrate(*job, batch_size=16, steps=5, loss=loss)
    else:
        trainfit.calibrate(*job, batch_size=16, steps=5, loss=loss, device="cpu")
    assert len(calls) == (3 if failure else 10)
    torch.testing.assert_close(tensors(), before[0], rtol=0, atol=0)
    assert others() == before[1]


def test_validation_runs_in_eval_mode_over_its_own_data(job):
    seen = []
    job[0].register_forward_pre_hook(lambda model, x: seen.append((model.training, len(x[0]))))
    held_out = torch.randn(20, 7), torch.randn(20, 4)
    trainfit.calibrate(*job, batch_size=16, steps=2, validation=held_out)
    assert [each for each in seen if not each[0]] == [(False, 16), (False, 4)]


class ByHand(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(6, 5)), nn.Parameter(torch.ones(5))

    def forward(self, x):
        return x @ self.weight + self.bias


@pytest.mark.parametrize(
    ("model", "shape", "flops"),
    [
        (ByHand(), (6,), 2 * 6 * 5 + 5),
        (nn.Linear(6, 5, bias=False), (3, 6), 3 * 2 * 6 * 5),
        (nn.Conv2d(3, 8, 3), (3, 6, 6), 16 * 8 * (2 * 27 + 1)),
        (nn.ConvTranspose1d(4, 6, 3, stride=2), (4, 5), 2 * 5 * 4 * 6 * 3 + 11 * 6),
        (nn.LSTM(6, 5, batch_first=True), (3, 6), 3 * 20 * (2 * 11 + 2)),
    ],
)
def test_flops_come_from_the_operators(model, shape, flops):
    optimizer = torch.optim.SGD(model.parameters())
    data = torch.randn(4, *shape), torch.zeros(4)
    report = trainfit.calibrate(model, optimizer, *data, 4, 1, loss=lambda y: y[0].sum())
    assert report.estimated_forward_flops_per_item == flops


def test_bad_requests_name_their_cause(job):
    model, optimizer, features, targets = job
    for steps in (0, -1, 1.5):
        with pytest.raises(ValueError, match="steps"):
            trainfit.calibrate(*job, steps=steps)
    with pytest.raises(ValueError, match=r"same number of rows.*\[200, 199\]"):
        trainfit.calibrate(model, optimizer, features, targets[1:])
    with pytest.raises(ValueError, match=r"\[8, 4\] and its target \[8, 3\]"):
        trainfit.calibrate(model, optimizer, features, targets[:, :3], batch_size=8)
    with pytest.raises(ValueError, match="no cuda device"):
        trainfit.calibrate(*job, device="cuda")


def test_checkpoint_size_of_a_payload(job):
    buffer = io.BytesIO()
    torch.save(job[0].state_dict(), buffer)
    assert trainfit.checkpoint_size(job[0].state_dict()) == buffer.tell()
