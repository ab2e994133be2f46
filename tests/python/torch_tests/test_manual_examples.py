"""Runs the manual's Python, with a small model under each name that it takes for granted."""

import pytest
import torch
import transformers
from manual import examples

import trainfit


def language_model():
    config = transformers.GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=2, n_positions=16)
    model = transformers.GPT2LMHeadModel(config)
    tokens = torch.randint(64, (4, 16))
    return {
        "model": model,
        "optimizer": torch.optim.AdamW(model.parameters()),
        "tokens": tokens,
        "grad_accum": 2,
        "dtype": torch.bfloat16,
        "Trainer": transformers.Trainer,
        "arguments": transformers.TrainingArguments("out", use_cpu=True, report_to=[]),
        "data": [{"input_ids": row, "labels": row} for row in tokens],
    }


def small_models():
    model = torch.nn.Linear(7, 4)
    features = torch.randn(256, 7)
    return {
        "model": model,
        "optimizer": torch.optim.AdamW(model.parameters()),
        "inputs": features,
        "features": features,
        "targets": torch.randn(256, 4),
        "step": lambda: model(features),
        "train": lambda: model(features).sum().backward(),
        "ResNet": lambda: torch.nn.Conv2d(3, 8, 7, stride=2),
    }


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@pytest.mark.parametrize(("page", "code"), examples("python"), ids=lambda text: text[:24])
def test_an_example_runs(page, code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    given = language_model() if "Trainer" in code or "input_ids" in code else small_models()
    exec(compile(code, page, "exec"), {"torch": torch, "trainfit": trainfit, **given})
    assert bool(capsys.readouterr().out) == ("print(" in code)
