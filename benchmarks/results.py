"""What every part of the benchmark returns, and the statistics that they share."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")

ROUNDS_NEEDED = {50: 1, 95: 20, 99: 100}


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """A value that could not be measured is None, and `note` says why. A failed round is None among `rounds`."""

    measure: str
    value: float | None
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""
    rounds: Sequence[float | None] = ()

    @property
    def met(self) -> bool | None:
        """None where there is no target."""
        if self.at_least is None and self.at_most is None:
            return None
        least = -math.inf if self.at_least is None else self.at_least
        most = math.inf if self.at_most is None else self.at_most
        return self.value is not None and least <= self.value <= most


class Part(msgspec.Struct, frozen=True):
    """`versions` are those of the peers. `inputs` has the SHA-256 of each thing that was played or read."""

    rows: list[Row]
    versions: dict[str, str] = {}
    inputs: dict[str, str] = {}


class Bench(msgspec.Struct, frozen=True):
    """`cache` keeps the peers' environments and generated inputs between runs. `scratch` is new and empty.

    A quick run only shows that a part works: its inputs are small and its rounds few.
    """

    cache: Path
    scratch: Path
    quick: bool


def abba(contenders: Sequence[T], rounds: int) -> Iterator[T]:
    """Forwards, then backwards, so that a drifting host favours no one. Each comes `rounds` times."""
    for number in range(rounds):
        yield from reversed(contenders) if number % 2 else contenders


def percentile(rounds: Sequence[float | None], percent: int) -> float | None:
    """By nearest rank, with a failed round ranked last. None if it lands on one, or the rounds are too few."""
    if len(rounds) < ROUNDS_NEEDED[percent]:
        return None
    ranked = sorted(rounds, key=lambda value: math.inf if value is None else value)
    return ranked[math.ceil(percent * len(ranked) / 100) - 1]


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
