import copy
import functools
import json
import queue
import resource
import subprocess
import sys
from pathlib import Path

import dry_run_inputs
import models
import peft
import pytest
import real_step
import torch
import transformers
from torch import nn
from torch.utils.checkpoint import checkpoint

import trainfit

SMALL = {
    "MLP": (models.mlp, lambda count: torch.randn(count, 7), 1024),
    "ResNet": (models.resnet18, lambda count: torch.randn(count, 3, 96, 96), 16),
    "diffusion transformer": (lambda: models.DiffusionTransformer(96, 2, 3), models.latents, 8),
    "potential": (lambda: models.Potential(64, 2), models.molecules, 8),
}


@pytest.mark.parametrize("name", SMALL)
def test_the_plan_matches_a_real_run(name):
    build, inputs, batch = SMALL[name]
    # Traced at another batch, so that the scaling is checked too.
    plan = trainfit.plan_model(build, inputs, gpu="cpu", batch=3).trace.plan(gpu="cpu", batch=batch)
    prepare = functools.partial(real_step.usual_step, build, lambda: inputs(batch))
    flops = real_step.counted_flops(prepare())
    assert plan.memory.peak_allocated_bytes == pytest.approx(
        real_step.allocator_peak(prepare), 0.02
    )
    assert plan.compute.matmul_flops == flops["matmul"]
    assert plan.compute.convolution_flops == flops["convolution"]


class Checkpointed(nn.Sequential):
    def forward(self, x):
        for layer in self:
            x = x + checkpoint(layer, x, use_reentrant=False)
        return x


def test_a_step_of_ones_own_that_keeps_gradients_and_outputs():
    def build():
        return Checkpointed(*(nn.Sequential(nn.Linear(256, 256), nn.GELU()) for _ in range(4)))

    def step(model, optimizer, inputs):
        model.last = model(inputs)
        optimizer.zero_grad()
        model.last.square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()

    def prepare():
        model = build()
        return functools.partial(
            step, model, torch.optim.Adam(model.parameters()), torch.ones(512, 256)
        )

    plan = trainfit.plan_model(build, torch.ones(512, 256), torch.optim.Adam, "cpu", step=step)
    assert plan.memory.peak_allocated_bytes == pytest.approx(
        real_step.allocator_peak(prepare), 0.02
    )
    assert plan.compute.matmul_flops == real_step.counted_flops(prepare())["matmul"]
    assert not any("Each step keeps" in warning for warning in plan.warnings)


@pytest.mark.parametrize(
    "options",
    [
        {"gpu": "a100", "precision": "bf16", "grad_accum": 3},
        {
            "gpu": "t4",
            "precision": "fp16-mixed",
            "optimizer": "adamw-foreach",
            "keep_outputs": True,
        },
        {"gpu": "h100", "precision": "bf16-mixed", "method": "lora", "checkpointing": True},
    ],
)
def test_a_traced_language_model_is_the_simulated_one(options, tmp_path):
    sizes = {
        "hidden_size": 256,
        "intermediate_size": 688,
        "num_hidden_layers": 2,
        "vocab_size": 2000,
    }
    config = transformers.LlamaConfig(**sizes, num_attention_heads=8, num_key_value_heads=2)
    config.use_cache = False
    config.save_pretrained(tmp_path)

    def build():
        model = transformers.LlamaForCausalLM(config)
        if options.get("checkpointing"):
            model.gradient_checkpointing_enable({"use_reentrant": False})
            model = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear"))
        return model

    tokens = torch.zeros(4, 256, dtype=torch.long)
    shared = {
        key: value for key, value in options.items() if key not in ("method", "checkpointing")
    }
    traced = trainfit.plan_model(build, {"input_ids": tokens, "labels": tokens}, **shared)
    simulated = trainfit.plan(tmp_path, batch=4, seq=256, **options)
    for key in ("weight_bytes", "gradient_bytes", "optimizer_bytes", "peak_tensor_bytes"):
        assert traced.memory[key] == pytest.approx(simulated.memory[key], 0.005), key
    assert traced.compute.matmul_flops == simulated.compute.matmul_flops
    assert traced.compute.attention_flops == simulated.compute.attention_flops
    assert traced.speed.tokens_per_second_per_gpu == pytest.approx(
        simulated.speed.tokens_per_second_per_gpu, 0.2
    )


def test_a_saved_trace_gives_the_program_the_same_plan(tmp_path):
    plan = trainfit.plan_model(models.mlp, torch.ones(4096, 7), gpu="t4")
    plan.trace.save(tmp_path / "new" / "mlp.trace")
    program = Path(sys.executable).with_name("trainfit")
    command = [program, "plan", tmp_path / "new" / "mlp.trace", "--gpu", "t4", "--json"]
    assert json.loads(subprocess.check_output(command)) == plan.to_dict()
    named = trainfit.plan("mlp:7,256,256,4", batch=4096, gpu="t4", precision="fp32")
    assert plan.memory.peak_tensor_bytes == named.memory.peak_tensor_bytes
    verdicts = [plan.trace.plan(gpu="t4", batch=plan.fit.max_batch + i).fit.verdict for i in (0, 1)]
    assert verdicts == ["tight", "does_not_fit"]


def test_no_weights_are_allocated_and_cuda_needs_no_gpu():
    def build():
        rates = torch.linspace(0, 0.2, 4).tolist()
        layers = (nn.Sequential(nn.Linear(65536, 65536), nn.Dropout(rate)) for rate in rates)
        return nn.Sequential(*layers).to("cuda")

    def step(model, optimizer, inputs):
        with torch.autocast("cuda", torch.bfloat16):
            outputs = model(inputs.cuda() + torch.ones(1, device="cuda"))
        assert outputs.dtype == torch.bfloat16
        outputs.sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    plan = trainfit.plan_model(build, torch.ones(2, 65536), torch.optim.AdamW, "h100", step=step)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 1 << 20  # KiB
    assert plan.fit.verdict == "does_not_fit"
    # Weights, gradients, two moments, and the temporary of AdamW's default on a GPU.
    assert plan.memory.peak_tensor_bytes == pytest.approx(5 * plan.memory.weight_bytes, 1e-3)


class Selecting(nn.Linear):
    def forward(self, x):
        return super().forward(x)[:, :1] * torch.nonzero(x).sum()


def test_an_operator_that_depends_on_data_is_named():
    model = nn.ModuleDict({"head": Selecting(4, 4)})
    with pytest.raises(trainfit.DataDependentError, match=r"aten\.nonzero.* in module 'head'"):
        trainfit.plan_model(model, torch.ones(3, 4), step=lambda model, _, x: model["head"](x))
    assert model["head"](torch.ones(3, 4)).shape == (3, 1)


def test_a_live_model_and_pytorch_are_left_as_they_were():
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.RMSNorm(8), nn.Dropout()).eval()
    teacher, optimizer = nn.Linear(8, 1 << 16), torch.optim.Adam(model.parameters())
    weight, inputs, random_state = model[0].weight, torch.ones(4, 8), torch.get_rng_state()
    plan = trainfit.plan_model(model, inputs, optimizer, "t4", loss=lambda y: teacher(y).sum())
    assert plan.memory.peak_tensor_bytes > teacher.weight.nbytes
    assert model[0].weight is weight and not model.training
    assert weight.grad is teacher.weight.grad is optimizer.param_groups[0]["foreach"] is None
    assert not optimizer.state and not optimizer._optimizer_step_pre_hooks
    assert torch.equal(torch.get_rng_state(), random_state)
    with torch.autocast("cpu"):
        assert inputs.bfloat16().exp().dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("inputs", "loss", "cause"),
    [
        (torch.ones(32, 8), lambda y: (y @ y.T).mean(), "mm is not linear"),
        (torch.ones(32, 8), lambda y: y.view(32, 8).sum(), "at 64 the step fails"),
        (torch.ones(32, 8), lambda y: sum(row.sum() for row in y.split(32)), "other operators"),
    ],
)
def test_the_largest_batch_is_not_guessed(inputs, loss, cause):
    plan = trainfit.plan_model(lambda: nn.Linear(8, 8), inputs, gpu="t4", loss=loss)
    assert (plan.fit.verdict, plan.fit.max_batch) == ("fits", None)
    assert any(cause in warning for warning in plan.warnings)


def test_inputs_without_one_batch_dimension_are_warned_of():
    plan = trainfit.plan_model(lambda: models.Potential(8, 1), models.molecules(2), gpu="t4")
    assert plan.fit.max_batch is None
    assert plan.warnings[0].startswith("The largest batch is unknown")


def test_a_step_that_keeps_its_outputs_is_never_said_to_fit():
    kept = []

    def step(model, optimizer, inputs):
        kept.append(model(inputs).detach())

    plan = trainfit.plan_model(models.mlp, torch.ones(4096, 7), None, "t4", step=step)
    assert "Each step keeps" in plan.fit.unknown_because
    assert not kept


def test_a_recurrent_layer_shows_its_products_on_a_cpu_too():
    def flops(gpu):
        plan = trainfit.plan_model(lambda: nn.LSTM(64, 64), torch.ones(8, 4, 64), gpu=gpu)
        return plan.compute.matmul_flops

    assert flops("cpu") == flops("t4") > 0
    assert torch.backends.mkldnn.enabled


def test_a_model_that_is_compiled_already_is_said_to_be_planned_eagerly():
    plan = trainfit.plan_model(torch.compile(nn.Linear(8, 8)), torch.ones(4, 8), gpu="t4")
    assert any("torch.compile" in each.what for each in plan.left_out)


def speech(rows):
    features, labels = torch.randn(rows, 80, 1000), torch.ones(rows, 32, dtype=torch.long)
    return {"input_features": features, "labels": labels}


def sentences(rows):
    tokens = torch.ones(rows, 128, dtype=torch.long)
    return {"input_ids": tokens, "labels": torch.zeros(rows, dtype=torch.long)}


def pictures(rows):
    tokens = torch.tensor(rows * [[4, *16 * [3], *range(10, 90)]])
    return {
        "input_ids": tokens,
        "labels": tokens,
        "pixel_values": torch.randn(rows * 64, 1176),
        "image_grid_thw": torch.tensor(rows * [[1, 8, 8]]),
    }


@pytest.mark.parametrize(
    ("name", "kind", "inputs"),
    [
        ("whisper", "SpeechSeq2Seq", speech),
        ("deberta", "SequenceClassification", sentences),
        ("qwen-vl", "ImageTextToText", pictures),
    ],
)
def test_models_that_read_their_inputs_values_match_a_real_run(name, kind, inputs):
    def build():
        config = transformers.AutoConfig.for_model(**copy.deepcopy(dry_run_inputs.MODELS[name]))
        return getattr(transformers, f"AutoModelFor{kind}").from_config(config)

    plan = trainfit.plan_model(build, inputs, gpu="cpu", batch=2)
    real = real_step.allocator_peak(lambda: real_step.usual_step(build, lambda: inputs(2)))
    assert plan.memory.peak_allocated_bytes == pytest.approx(real, 0.01)


def test_a_checkpoint_needs_only_its_config_and_a_mask_counts_as_padded(tmp_path):
    transformers.AutoConfig.for_model(**dry_run_inputs.MODELS["llama"]).save_pretrained(tmp_path)
    tokens = torch.ones(4, 512, dtype=torch.long)
    inputs = {"input_ids": tokens, "labels": tokens, "attention_mask": tokens}

    def build():
        load = transformers.AutoModelForCausalLM.from_pretrained
        return load(tmp_path, dtype=torch.bfloat16, use_cache=False)

    plan = trainfit.plan_model(build, inputs, gpu="a100")
    simulated = trainfit.plan(tmp_path, gpu="a100", batch=4, seq=512, padded=True, autocast=False)
    assert plan.memory.peak_tensor_bytes == pytest.approx(simulated.memory.peak_tensor_bytes, 0.005)
    assert tokens.all()
    with pytest.raises(OSError, match="no file named"):
        build()


def test_a_build_that_changes_a_live_model_changes_only_its_stand_in():
    model = nn.Linear(512, 512)
    weight = model.weight.detach().clone()
    plan = trainfit.plan_model(lambda: model.half().cuda(), torch.ones(2, 512).half(), gpu="t4")
    assert plan.memory.weight_bytes == 513 * 512 * 2
    assert torch.equal(model.weight, weight)


def test_nothing_without_values_is_left_to_be_read_as_zeros():
    table = functools.cache(lambda: torch.ones(2**20))
    out_of_reach = queue.Queue()

    def loss(outputs):
        out_of_reach.put(outputs.detach())
        return outputs.sum() * table().sum()

    trainfit.plan_model(lambda: nn.Linear(8, 4096), torch.ones(4, 8), gpu="t4", loss=loss)
    assert table().sum() == 2**20
    with pytest.raises(RuntimeError, match="meta"):
        out_of_reach.get().sum().item()
