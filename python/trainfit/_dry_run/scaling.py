"""Rehearses at more batches, so that the library can find the largest that runs."""

from collections.abc import Callable

from .._pytorch.tape import Tape
from . import writing
from .rehearsal import Rehearsal


def tapes_beside(
    batch: int, rehearse_at: Callable[[int], Rehearsal], warnings: list[str]
) -> list[Tape]:
    """At multiples of `batch`, to draw a line through, and at 1; or none, and a warning."""
    unit, tapes = max(2, batch), []
    for other in (each for each in (unit, 2 * unit, 3 * unit, 1) if each != batch):
        try:
            tapes.append(writing.tape_of(rehearse_at(other), other))
        except Exception as error:  # the user's code may hold for some batches only
            if other != 1:
                cause = str(error).partition("\n")[0]
                warnings.append(
                    f"The largest batch is unknown: at {other} the step fails ({cause})."
                )
                return []
    return tapes
