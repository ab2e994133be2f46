"""The callback's plan is of the job that the trainer runs, and it leaves that job as it was."""

import dataclasses
import functools
import json
import subprocess
import sys
import types

import peft
import pytest
import torch
import trainer_runs
import transformers
from trainer_runs import RUNS, SEQ, Run, language_model, tokenizer, trl

import trainfit

SLOW = {"sft-large-vocabulary", "sft-bf16", "plain-bf16", "plain-bf16-sgd"}


@pytest.mark.parametrize("name", [each for each in RUNS if each not in SLOW])
def test_the_plan_has_the_real_runs_peak(name):
    plan, peak = trainer_runs.compare(RUNS[name])
    assert plan.memory.peak_tensor_bytes == pytest.approx(peak, trainer_runs.TARGET)


@pytest.mark.parametrize("gpu", ["cpu", "a100"])
@pytest.mark.parametrize("name", ["plain-metrics", "sft-lora", "dpo-gpt2", "sft-accumulated"])
def test_training_is_the_same_to_the_bit_with_it_and_without(tmp_path, name, gpu):
    run = dataclasses.replace(RUNS[name], arguments=RUNS[name].arguments | {"logging_steps": 1})

    def outcome(callback):
        trainer = run.build(tmp_path, callback)
        trainer.train()
        timed = ("runtime", "per_second")
        logs = [
            {key: value for key, value in each.items() if not key.endswith(timed)}
            for each in trainer.state.log_history
        ]
        return logs, [each.tolist() for each in trainer.model.parameters()]

    callback = trainfit.TrainfitCallback(gpu=gpu)
    assert outcome(callback) == outcome(transformers.TrainerCallback())
    assert callback.plan.fit.verdict == "fits"


class Planned(Exception):
    pass


class PlanOnly(trainfit.TrainfitCallback):
    def on_train_begin(self, *arguments, **parts):
        super().on_train_begin(*arguments, **parts)
        self.on_train_end(*arguments)
        raise Planned


@pytest.fixture
def plan_of(tmp_path):
    def plan(run, kind=None, change=None, **options):
        callback = PlanOnly(**options)
        trainer = run.build(tmp_path, callback, kind)
        if change:
            change(trainer)
        with pytest.raises(Planned):
            trainer.train()
        return callback.plan

    return functools.partial(plan, gpu="a100")


def given(**parts):
    return lambda model: parts


@pytest.mark.parametrize(
    ("run", "job"),
    [
        (Run(), {}),
        (RUNS["sft-lora"], {"method": "lora", "lora_rank": 8, "lora_dropout": 0.1}),
        (RUNS["dpo"], {"task": "dpo"}),
    ],
)
def test_a_gpu_is_planned_from_a_cpu_as_the_simulator_plans_it(plan_of, tmp_path, run, job):
    language_model().config.save_pretrained(tmp_path / "model")
    if run.trainer:
        job |= {"loss": "chunked", "checkpointing": True, "padded": False}
    job |= {"gpu": "a100", "batch": 4, "seq": SEQ, "precision": "fp32"}
    simulated = trainfit.plan(tmp_path / "model", **job).memory.peak_tensor_bytes
    assert plan_of(run).memory.peak_tensor_bytes == pytest.approx(simulated, 0.01)


def test_qlora_takes_the_kernels_of_a_gpu(plan_of, tmp_path):
    language_model().save_pretrained(tmp_path / "model")

    def quantized(_, **parts):
        nf4 = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
        model = transformers.AutoModelForCausalLM.from_pretrained(
            tmp_path / "model", quantization_config=nf4, device_map="cpu"
        )
        lora = peft.LoraConfig(r=16, target_modules="all-linear")
        return transformers.Trainer(peft.get_peft_model(model, lora), **parts)

    plan = plan_of(Run(), quantized)
    job = {"method": "qlora", "precision": "fp32", "double_quant": False, "batch": 4, "seq": SEQ}
    simulated = trainfit.plan(tmp_path / "model", gpu="a100", **job)
    assert (plan.job.method, plan.fit.verdict) == ("qlora", "fits")
    assert plan.memory.peak_tensor_bytes == pytest.approx(simulated.memory.peak_tensor_bytes, 0.01)


def test_the_length_is_what_the_collator_makes_of_the_longest_row(plan_of):
    def collate(rows):
        batch = tokenizer()([row.pop("text") for row in rows], padding=True, return_tensors="pt")
        return {**batch, "labels": batch["input_ids"]}

    rows = [{"text": trainer_runs.text(words)} for words in (5, 90, 7, 6)]
    parts = given(train_dataset=rows, data_collator=collate)
    assert plan_of(Run(arguments={"remove_unused_columns": False}, parts=parts)).job.seq == 90
    assert all("text" in row for row in rows)


LOSSES = []


def test_a_loss_of_ones_own_is_planned_and_what_it_stores_is_taken_back(plan_of):
    class Mine(trl.SFTTrainer):
        def compute_loss(self, *arguments, **keywords):
            loss = super().compute_loss(*arguments, **keywords)
            LOSSES.append(loss.item())
            self.log({"mine": loss.item()})
            return loss + (loss * torch.ones(2**28)).mean()

    trainers = []
    assert plan_of(Run("SFT"), Mine, trainers.append).memory.peak_tensor_bytes > 2 * 2**30
    assert not LOSSES and not trainers[0].state.log_history


def test_a_loop_of_ones_own_is_never_said_to_fit(plan_of):
    class Mine(transformers.Trainer):
        def _inner_training_loop(self, *arguments, **keywords):
            return super()._inner_training_loop(*arguments, **keywords)

    assert "Mine has its own _inner_training_loop" in plan_of(Run(), Mine).fit.unknown_because


def test_frozen_parameters_are_not_planned_as_trained(plan_of):
    sizes = plan_of(Run("SFT"), change=lambda t: t.model.lm_head.requires_grad_(False)).model
    assert sizes.parameters - sizes.trainable_parameters == trainer_runs.VOCABULARY * 128


def test_grpo_trains_without_a_plan(tmp_path, caplog):
    def reward(completions, **_):
        return [float(len(each)) for each in completions]

    callback = trainfit.TrainfitCallback(gpu="a100")
    arguments = {"num_generations": 2, "max_completion_length": 4}
    run = Run("GRPO", arguments, parts=given(reward_funcs=reward))
    assert run.build(tmp_path, callback).train().global_step == 2
    assert callback.plan is None
    assert "generates text" in caplog.text
    assert callback.measured.step_seconds > 0


@pytest.mark.parametrize("switch", ["is_fsdp_enabled", "is_deepspeed_enabled"])
def test_sharding_gives_no_plan(tmp_path, caplog, switch):
    """Neither starts on a CPU, so the Trainer's switch is set once it has prepared the model."""

    class Shard(transformers.TrainerCallback):
        def on_train_begin(self, *_, **__):
            setattr(trainer, switch, True)

    callback = PlanOnly(gpu="a100")
    trainer = Run().build(tmp_path, Shard())
    trainer.add_callback(callback)
    with pytest.raises(Planned):
        trainer.train()
    assert callback.plan is None
    assert "FSDP or DeepSpeed" in caplog.text


def test_unsloth_gives_no_plan(plan_of, caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, "unsloth", types.ModuleType("unsloth"))
    assert plan_of(Run("SFT")) is None
    assert "Unsloth" in caplog.text


TWO_RANKS = """
import json, transformers, trainfit
from trainer_runs import Run

def train(callback):
    trainer = Run("SFT", {"gradient_accumulation_steps": 4}).build("out", callback)
    trainer.train()
    return trainer, [each.tolist() for each in trainer.model.parameters()]

callback = trainfit.TrainfitCallback(gpu="a100")
trainer, weights = train(callback)
assert weights == train(transformers.TrainerCallback())[1]
if trainer.is_world_process_zero():
    callback.plan.save("plan.json")
"""


def test_the_first_of_two_real_ranks_rehearses_alone(tmp_path, plan_of, monkeypatch):
    (tmp_path / "train.py").write_text(TWO_RANKS)
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    launch = "-m torch.distributed.run --master-addr 127.0.0.1 --nproc-per-node 2 train.py"
    subprocess.run([sys.executable, *launch.split()], cwd=tmp_path, check=True, timeout=200)
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert (plan["job"]["gpus"], plan["job"]["grad_accum"]) == (2, 4)
    alone = plan_of(Run("SFT", {"gradient_accumulation_steps": 4})).memory
    buckets = plan["memory"]["peak_tensor_bytes"] - alone.peak_tensor_bytes
    assert buckets == pytest.approx(alone.gradient_bytes, 0.02)


def test_a_stream_needs_its_length(plan_of, caplog):
    def stream(trainer):
        trainer.train_dataset = trainer.train_dataset.to_iterable_dataset()

    assert plan_of(Run(), change=stream) is None
    assert "pass seq=" in caplog.text
    job = plan_of(Run(), change=stream, seq=64).job
    assert (job.batch, job.seq) == (4, 64)


def test_a_batch_that_is_too_large_comes_with_one_that_runs(plan_of):
    options = {"seq": 512, "gpu_memory": "4GiB"}
    with pytest.warns(trainfit.FitWarning):
        largest = plan_of(Run(), batch=512, **options).fit.max_batch
        verdicts = [plan_of(Run(), batch=largest + more, **options).fit.verdict for more in (0, 1)]
    assert verdicts == ["tight", "does_not_fit"]


def test_keywords_change_the_batch_and_the_optimizer(plan_of, caplog):
    changed = plan_of(Run(), batch=8, seq=64, grad_accum=3, optimizer="sgd")
    arguments = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 3}
    sgd = functools.partial(torch.optim.SGD, momentum=0.9)
    built = Run(
        "", arguments, lengths=(64,), parts=lambda m: {"optimizers": (sgd(m.parameters()), None)}
    )
    assert changed.memory == plan_of(built).memory
    assert plan_of(Run(lora={}), lora_rank=64) is None
    assert "traced with 8" in caplog.text
