"""What a search has tried and noted, told as it happens and kept for the report."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from cnnlab.console import console
from cnnlab.runs.metrics import Budget, Tried
from cnnlab.training.budget.ladder import Member


@dataclass
class Journal:
    seconds: float
    left: Callable[[], float]
    photo_seconds: Callable[[list[Member]], float]
    tried: list[Tried] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(
        self,
        what: str,
        members: list[Member],
        accuracy: float,
        scored_on: str,
        is_kept: bool,
        started: float,
    ) -> None:
        self.tried.append(
            Tried(
                what=what,
                accuracy=accuracy,
                scored_on=scored_on,
                kept=is_kept,
                seconds=time.perf_counter() - started,
                photo_seconds=self.photo_seconds(members),
            )
        )
        outcome = "kept" if is_kept else "not kept"
        console.print(
            f"{max(0, self.left()):5.0f} s left: {what}: {accuracy:.2%} on {scored_on}; {outcome}"
        )

    def say(self, note: str) -> None:
        console.print(note)
        self.notes.append(note)

    def summary(self, winner: list[str], members: list[Member]) -> Budget:
        return {
            "seconds": self.seconds,
            "tried": list(self.tried),
            "notes": list(self.notes),
            "winner": winner,
            "photo_seconds": self.photo_seconds(members),
        }
