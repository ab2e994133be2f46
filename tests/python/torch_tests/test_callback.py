"""Real runs of transformers' Trainer."""

import logging
import warnings

import peft
import pytest
import torch
import transformers

import trainfit

SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 500}


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, num_attention_heads=4))


def train(model, callback, folder, label=lambda tokens: tokens, **arguments):
    rows = [torch.randint(500, (48,)) for _ in range(16)]
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=2,
        max_steps=4,
        use_cpu=True,
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
        **arguments,
    )
    data = [{"input_ids": tokens, "labels": label(tokens)} for tokens in rows]
    trainer = transformers.Trainer(model, arguments, train_dataset=data, callbacks=[callback])
    assert trainer.train().global_step == 4


def test_the_plan_is_the_trainers_job_and_is_logged_beside_the_run(tmp_path, caplog):
    lora = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    model, callback = peft.get_peft_model(llama(), lora), trainfit.TrainfitCallback()
    with warnings.catch_warnings(), caplog.at_level(logging.INFO, "trainfit"):
        warnings.simplefilter("error", trainfit.FitWarning)
        train(model, callback, tmp_path, gradient_accumulation_steps=2, gradient_checkpointing=True)

    job = callback.plan.job
    assert (job.method, job.lora_rank, job.batch, job.seq, job.grad_accum) == ("lora", 4, 2, 48, 2)
    assert (job.checkpointing, job.precision, job.steps) == (True, "fp32", 4)
    assert callback.plan.model.trainable_parameters == model.get_nb_trainable_parameters()[0]
    assert job.held == sum(each.nbytes for each in model.parameters())
    assert callback.measured.step_seconds > 0
    assert "predicted" in caplog.text and "measured" in caplog.text


def test_a_record_has_each_step(tmp_path):
    callback = trainfit.TrainfitCallback(record=tmp_path / "run.jsonl")
    train(llama(), callback, tmp_path)
    used = trainfit.report(tmp_path / "run.jsonl", plan=callback.plan)
    steps = next(each for each in used.regions if each.name == "step")
    assert (steps.count, used.comparison.step_source) == (4, "regions")
    assert 0 < used.comparison.step_seconds.measured < steps.duration_seconds / 3


def test_it_warns_before_the_first_step(tmp_path):
    model, calls = llama(), []
    model.register_forward_pre_hook(lambda *_: calls.append(1))
    with warnings.catch_warnings(), pytest.raises(trainfit.FitWarning, match="DOES NOT FIT"):
        warnings.simplefilter("error", trainfit.FitWarning)
        train(model, trainfit.TrainfitCallback(gpu_memory="1MiB"), tmp_path)
    assert not calls


def test_an_unknown_architecture_is_traced(tmp_path):
    config = transformers.DistilBertConfig(vocab_size=500, dim=32, n_layers=1, n_heads=2)
    model, callback = (
        transformers.DistilBertForSequenceClassification(config),
        trainfit.TrainfitCallback(),
    )
    train(model, callback, tmp_path, label=lambda tokens: int(tokens[0] % 2))
    assert callback.plan.model.parameters == model.num_parameters()
    assert callback.plan.fit.verdict == "fits"


def test_training_goes_on_without_a_plan(tmp_path, caplog):
    callback = trainfit.TrainfitCallback(gpu="no-such-gpu")
    train(llama(), callback, tmp_path)
    assert callback.plan is None
    assert "no-such-gpu" in caplog.text
