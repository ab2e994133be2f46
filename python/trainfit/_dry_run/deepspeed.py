"""DeepSpeed runs as it is, but for its compiled optimizers, which allocate nothing."""

from types import ModuleType
from typing import Any

from .._errors import InputError
from .._pytorch.calling import tensors_among
from . import session
from .hollow import facts_of
from .patches import patch

_STOOD_IN_FOR = ("adam", "lion", "adagrad", "shm_comm")  # a CPU loads the last, for inference


class _CompiledOptimizer:
    def __getattr__(self, name: str) -> Any:
        def launch(*arguments: Any) -> int:
            on_gpu = [each for each in tensors_among(arguments) if facts_of(each).on_gpu]
            session.current().follower.record_launch(on_gpu)
            return 0

        return launch


def adapt_builder(module: ModuleType) -> None:
    def load(builder: Any, *_: Any, **__: Any) -> Any:
        if not builder.name.endswith(_STOOD_IN_FOR):
            raise InputError(f"a dry run has no stand-in for DeepSpeed's {builder.name} kernels")
        return _CompiledOptimizer()

    patch(module.OpBuilder, load=load)


def adapt_engine(module: ModuleType) -> None:
    """ZeRO steps its optimizer once for each group of weights, and all of that is one update."""
    update = module.DeepSpeedEngine._take_model_step

    def update_as_one(engine: Any, *arguments: Any, **keywords: Any) -> None:
        run = session.current()
        run.before_update()
        update(engine, *arguments, **keywords)
        run.after_update(engine.basic_optimizer)

    patch(module.DeepSpeedEngine, _take_model_step=update_as_one)
