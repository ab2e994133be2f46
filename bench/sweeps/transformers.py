"""The Trainer has no config, so its script takes the flags that the plan does."""

from pathlib import Path

from .case import Case, Dice, new_case, optimizer, targets

_SCRIPT = Path(__file__).parents[1] / "tools/trainer_script.py"


def draw(dice: Dice) -> Case:
    case = new_case(dice)
    case.gpus = min(case.gpus, dice.pick(1, 8))
    method = dice.pick("full", "full", "lora", "lora", "qlora")
    precision = dice.pick("bf16", "bf16", "bf16-mixed") if case.has_bf16 else "fp16-mixed"
    flags = f"--method {method} --batch {case.batch} --seq {case.length}"
    flags += f" --grad-accum {case.accumulation} --precision {precision}"
    flags += f" --optimizer {optimizer(dice, case)}"
    flags += f" --attention {dice.pick('sdpa', 'sdpa', 'eager', *['flash'] * 2 * case.has_bf16)}"
    if method != "full":
        flags += f" --lora-rank {dice.pick(8, 64)} --lora-targets {','.join(targets(dice, case))}"
    if dice.chance(0.6):
        flags += dice.pick(" --checkpointing", " --checkpointing", " --checkpointing --reentrant")
    if dice.chance(0.4):
        flags += f" --eval-batch {dice.pick(1, 2, 4)}"
        flags += dice.pick("", " --eval-predictions 16")
    if dice.chance(0.25):
        flags += " --loss fused --fused-kernels all"
    elif dice.chance(0.2):
        flags += " --label-smoothing"
    if case.gpus > 1 and method != "qlora":
        flags += f" --sharding {dice.pick('ddp', 'fsdp1', 'fsdp2')}"
    launch = ["torchrun", "--nproc-per-node", str(case.gpus)] if case.gpus > 1 else ["python"]
    case.options = ["--trainer", "transformers", *flags.split()]
    case.command = [*launch, str(_SCRIPT), "model", *flags.split()]
    return case
