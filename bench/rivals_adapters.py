"""Puts one job to each rival, through the functions that its own command calls.

Each is given what it would fetch from the Hub, and every flag of its own that brings it nearer
to the job. None is given anything that was measured.
"""

import contextlib
import dataclasses
import io
import json
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

MIB, GIB = 1 << 20, 1 << 30
ATTENTION_TARGETS = {"q_proj", "k_proj", "v_proj", "o_proj"}


class OutOfScope(Exception):
    """The rival has no way to be told of this job."""


class Run(NamedTuple):
    """`job` has every option as trainfit resolved it, and `gpu` is the datasheet."""

    folder: Path
    parameters: int
    job: SimpleNamespace
    gpu: SimpleNamespace

    @property
    def config(self) -> Any:
        return json.loads((self.folder / "config.json").read_text())

    @property
    def targets(self) -> list[str]:
        return str(self.job.lora_targets).split(",")


class Answer(NamedTuple):
    """Memory is in GiB and speed in tokens a second. `lacks` is what it could not be told."""

    figures: dict[str, float]
    verdict: str | None
    lacks: list[str]


def _those(conditions: dict[str, bool]) -> list[str]:
    return [name for name, holds in conditions.items() if holds]


def _one_gpu_only(job: SimpleNamespace) -> None:
    if job.gpus > 1 or job.offload != "none":
        raise OutOfScope("several GPUs, or offloading")


def _savers(job: SimpleNamespace) -> list[str]:
    no_upcast = job.quant != "none" and not job.kbit_upcast
    return _those({"Liger": job.loss == "fused", "4-bit with no fp32 upcast": no_upcast})


def fitcheck(run: Run) -> Answer:
    """Its total is the process's memory; without its overhead, that is its "tensors" figure."""
    from fitcheck import config_parser, estimator, gpu_db

    job = run.job
    _one_gpu_only(job)
    with mock.patch.multiple(
        config_parser,
        hf_hub_download=lambda **_: run.folder / "config.json",
        _reported_param_count=lambda *_: run.parameters,
    ):
        try:
            model = config_parser.fetch_model_config(run.folder.name)
        except config_parser.UnsupportedModelError:
            raise OutOfScope("it refuses the model") from None
    names = {"a100-sxm-80gb": "a100-80", "a100-sxm-40gb": "a100-40"}
    name = names.get(run.gpu.id, run.gpu.id.removeprefix("rtx"))
    gpu = gpu_db.get_gpu(name, None if name in gpu_db.GPU_DB else run.gpu.memory_bytes // MIB)
    full, quantized = job.method == "full", job.quant != "none"
    half_state = full and "mixed" not in job.precision
    training = estimator.TrainingConfig(
        precision=job.precision.partition("-")[0],
        quantization="nf4" if quantized else "none",
        double_quant=quantized and job.double_quant,
        optimizer="adam8bit" if "8bit" in job.optimizer else "adamw",
        optimizer_dtype="bf16" if half_state else "fp32",
        batch_size=job.batch,
        seq_len=job.seq,
        lora_rank=None if full else job.lora_rank,
        lora_targets=[] if full else run.targets,
        grad_checkpoint=job.checkpointing,
        flash_attn=job.attention != "eager",  # which is how it measures SDPA itself
        grad_accum_steps=job.grad_accum,
    )
    report = estimator.estimate(model, training, gpu)
    tensors_mib = report.total_mib - report.overhead_mib
    return Answer(
        {"device": report.total_mib / 1024, "allocated": tensors_mib / 1024},
        {"safe": "fits", "uncertain": "tight", "does_not_fit": "does_not_fit"}[report.verdict],
        _savers(job) + _those({"no fp32 master weights": half_state}),
    )


def canifinetune(run: Run) -> Answer:
    """It aims at reserved memory, with its safety margin left out. Without its overhead too, that
    is what it calibrates against allocated memory."""
    from canifinetune.estimator import memory, model_metadata

    job = run.job
    _one_gpu_only(job)
    optimizers = {"adamw": "adamw_torch_fused", "adamw-foreach": "adamw_torch"}
    attention = {"flash": "flash_attention_2", "eager": "eager"}
    request = memory.EstimateRequest(
        model_id=run.folder.name,
        gpu_vram_gb=run.gpu.memory_bytes / GIB,
        method=job.method,
        seq_len=job.seq,
        micro_batch_size=job.batch,
        gradient_accumulation_steps=job.grad_accum,
        base_dtype=job.precision.partition("-")[0],
        quantization="nf4_double_quant" if job.double_quant else "nf4",
        lora_rank=job.lora_rank or 1,
        lora_target_scope="attention" if set(run.targets) == ATTENTION_TARGETS else "all_linear",
        optimizer=optimizers.get(job.optimizer, job.optimizer.replace("-", "_")),
        gradient_checkpointing=job.checkpointing,
        attention_implementation=attention.get(job.attention, "sdpa"),
        loss_backend="liger" if job.loss == "fused" else "stock",  # for which it claims nothing
    )
    with mock.patch.multiple(
        model_metadata,
        fetch_model_config=lambda *_, **__: run.config,
        fetch_model_parameter_count=lambda *_, **__: run.parameters,
    ):
        estimate = memory.estimate(request)
    reserved = estimate.memory.total_estimated_gb - estimate.memory.safety_margin_gb
    return Answer(
        {"reserved": reserved, "allocated": reserved - estimate.memory.cuda_overhead_gb},
        {"yes": "fits", "marginal": "tight", "no": "does_not_fit"}[estimate.feasible],
        _savers(job) + _those({"mixed precision": "mixed" in job.precision}),
    )


def _bytes_per_parameter(job: SimpleNamespace) -> tuple[int, int]:
    """Of gradients and of optimizer state on the GPU, with the temporary of foreach."""
    if job.method != "full":
        return 0, 0
    if job.offload != "none":
        return 2, 0
    width = 4 if "mixed" in job.precision else 2
    return width, width * (3 if job.optimizer == "adamw-foreach" else 2)


def llm_analysis(run: Run) -> Answer:
    """It sums tensors, so allocated memory. Its speed takes an efficiency from the user: this is
    the 0.5 that its README gives for training, where the default of 1 is only a bound."""
    from llm_analysis import analysis, config, logger

    logger.logger.setLevel("CRITICAL")
    job, shape = run.job, run.config
    inner = shape["intermediate_size"] * 3 // 2  # it counts two matrices, and a gated MLP has three
    model = config.ModelConfig(
        name=run.folder.name,
        num_layers=shape["num_hidden_layers"],
        n_head=shape["num_attention_heads"],
        hidden_dim=shape["hidden_size"],
        vocab_size=shape["vocab_size"],
        max_seq_len=job.seq,
        num_key_value_heads=shape.get("num_key_value_heads"),
        ffn_embed_dim=inner,
        expansion_ratio=inner / shape["hidden_size"],
        model_type=shape["model_type"],
        moe_num_experts=shape.get("num_local_experts", 1),
        moe_top_k=shape.get("num_experts_per_tok", 1),
    )
    gpu = config.gpu_configs.get(run.gpu.id) or dataclasses.replace(
        config.gpu_configs["a100-sxm-80gb"],  # for the links, which are not in its step time
        mem_per_GPU_in_GB=run.gpu.memory_bytes / GIB,
        hbm_bandwidth_in_GB_per_sec=run.gpu.bandwidth_bytes_per_second / 1e9,
        peak_fp16_TFLOPS=run.gpu.tflops,
    )
    gradient_bytes, state_bytes = _bytes_per_parameter(job)
    stage = {"ddp": 0, "zero1": 1, "zero2": 2}.get(job.sharding, 3)
    summary = analysis.LLMAnalysis(
        model,
        dataclasses.replace(gpu, mem_per_GPU_in_GB=1e6),  # it gives no figures for a misfit
        config.dtype_configs["w16a16e16" if job.quant == "none" else "w4a16e16"],
        config.ParallelismConfig(dp_size=job.gpus),
        flops_efficiency=0.5,
        hbm_memory_efficiency=0.9,
    ).training(
        batch_size_per_gpu=job.batch,
        gradient_accumulation_steps=job.grad_accum,
        seq_len=job.seq,
        activation_recomputation=analysis.ActivationRecomputation(2 if job.checkpointing else 0),
        ds_zero=analysis.DSZeRO(stage),
        master_weights_dtype_bytes=gradient_bytes,  # for gradients; state takes the sum
        other_op_bytes=state_bytes - gradient_bytes,
        flash_attn=job.attention != "eager",
    )
    allocated = summary["(weight+op_state+grad+act)_memory_per_gpu"] / GIB
    speed = job.batch * job.grad_accum * job.seq / summary["latency_per_iter"]
    lacks = {
        "adapters": job.method != "full",
        "offloading": job.offload != "none",
        "Liger": job.loss == "fused",
    }
    return Answer(
        {"allocated": allocated, "speed": speed},
        "fits" if allocated <= gpu.mem_per_GPU_in_GB else "does_not_fit",
        _those(lacks),
    )


def accelerate(run: Run) -> Answer:
    """The column "Training using Adam", which is for a batch of 1 and any length."""
    from accelerate.commands import estimate

    _one_gpu_only(run.job)
    if run.job.method != "full":
        raise OutOfScope("adapters")
    dtype = "float32" if run.job.precision == "fp32" else "float16"
    flags = [str(run.folder), "--library_name", "transformers", "--dtypes", dtype]
    with (
        mock.patch.object(estimate, "verify_on_hub", lambda *_: SimpleNamespace(config=run.config)),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        [[*_, training]] = estimate.gather_data(
            estimate.estimate_command_parser().parse_args(flags)
        )
    return Answer({"allocated": max(training.values()) / GIB}, None, ["batch and length"])


class Rival(NamedTuple):
    package: str
    version: str
    ask: Callable[[Run], Answer]
    own_rows: str | None = None


RIVALS = [
    Rival("fitcheck-llm", "0.3.1", fitcheck, "fitcheck"),
    Rival("canifinetune", "0.4.1", canifinetune, "canift"),
    Rival("llm-analysis", "0.2.2", llm_analysis),
    Rival("accelerate", "1.16.0", accelerate),
]
