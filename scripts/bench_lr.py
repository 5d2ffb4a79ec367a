"""Compare `lr=auto` with a grid of rates, on validation accuracy. See docs/learning-rate.md."""

import argparse
import tempfile
import time
from dataclasses import dataclass
from statistics import mean

from cnnlab.config.request import Request
from cnnlab.console import quietly
from cnnlab.devices.process import keep_freed_memory
from cnnlab.errors import UserError
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.history import best_epoch
from cnnlab.training.plan import training_config
from cnnlab.training.preparing import SplitsCache
from cnnlab.training.run import Extras, train

_MNIST = "data=mnist data.val_fraction=0.05 batch_size=32 epochs=1"
_CIFAR = "data=cifar10 data.val_fraction=0.08 batch_size=32 epochs=1"
_STEPS = "+trainer.limit_train_batches"
# Each case's words, and the rate that its grid grows from.
CASES = {
    "mnist_cnn": (f"{_MNIST} model=mnist_cnn recipe=adamw {_STEPS}=500", 0.003),
    "speednet": (f"{_MNIST} model=speednet model.width=16 {_STEPS}=300", 0.06),
    "cnn3block": ("data=digits data.val_fraction=0.4 model=cnn3block", 0.02),
    "resnet20": ("data=digits data.val_fraction=0.4 model=resnet20 recipe=sgd epochs=10", 0.05),
    "probe": ("data=weather data.val_fraction=0.3 model.size=96 model.head=linear", 0.0001),
    "cifar10": (f"{_CIFAR} model=speednet model.width=16 recipe=sgd {_STEPS}=500", 0.2),
}


@dataclass(frozen=True)
class Outcome:
    accuracy: float  # On the validation set, in the epoch that is kept; 0 if it diverged.
    seconds: float  # Of the processor, which other work on the machine disturbs least.
    chosen: float | None = None


def train_once(words: list[str], cache: SplitsCache) -> Outcome:
    """The test set is never scored."""
    with tempfile.TemporaryDirectory() as folder, quietly():
        config = training_config(Request("train", [*words, "logger=none", f"run_dir={folder}"]))
        started = time.process_time()
        try:
            result = train(config, Extras(cache=cache, score=False))
        except UserError as error:
            if "diverged" not in str(error):
                raise
            return Outcome(0, time.process_time() - started)
        seconds = time.process_time() - started
        record = Checkpoint.open(RunFolder(result.folder).last).record
    kept = record.history[best_epoch(record.history, config.recipe.keep) - 1]
    return Outcome(kept.val_accuracy or 0, seconds, record.lr_search and record.lr_search["lr"])


def compare(name: str, words: str, middle: float, seeds: list[int]) -> None:
    """The grid doubles from rate to rate, and grows until its best rate is not at an end."""
    cache = SplitsCache()

    def over_seeds(lr: float | str) -> list[Outcome]:
        return [train_once([*words.split(), f"lr={lr}", f"seed={n}"], cache) for n in seeds]

    def accuracy(outcomes: list[Outcome]) -> float:
        return 100 * mean(each.accuracy for each in outcomes)

    grid = {lr: over_seeds(lr) for lr in (middle / 2, middle, middle * 2)}
    while True:
        best = max(grid, key=lambda lr: (accuracy(grid[lr]), lr not in (min(grid), max(grid))))
        untried = [lr for lr in (best / 2, best * 2) if lr not in grid]
        if not untried:
            break
        grid[untried[0]] = over_seeds(untried[0])
    auto = over_seeds("auto")
    cost = mean(each.seconds for each in auto) / mean(each.seconds for each in grid[best]) - 1
    print(f"{name}: {words}")
    print("  grid ", "  ".join(f"{lr:g}: {accuracy(grid[lr]):.2f}" for lr in sorted(grid)))
    print(
        f"  auto  {[each.chosen for each in auto]}: {accuracy(auto):.2f},"
        f" {accuracy(auto) - accuracy(grid[best]):+.2f} points, {cost:+.0%} CPU time",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--own", nargs=2, metavar=("WORDS", "LR"), help="a case of your own")
    arguments = parser.parse_args()
    keep_freed_memory()
    if arguments.own:
        compare("own", arguments.own[0], float(arguments.own[1]), arguments.seeds)
        return
    for name in arguments.cases:
        compare(name, *CASES[name], arguments.seeds)


if __name__ == "__main__":
    main()
