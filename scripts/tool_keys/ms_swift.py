"""The arguments of ms-swift's sft, pt and rlhf."""

from pathlib import Path

from .syntax_trees import Schema

REQUIREMENT = "ms-swift==4.6.0"


def keys(source: Path) -> dict[str, set[str]]:
    package = source / "swift"
    schema = Schema(
        [
            *package.glob("arguments/**/*_args.py"),
            package / "trainers/arguments.py",
            package / "rlhf_trainers/args_mixin.py",
            package / "ray_utils/arguments.py",
        ]
    )
    return {"ms-swift": schema.fields("PretrainArguments") | schema.fields("RLHFArguments")}
