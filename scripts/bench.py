"""Time cnnlab beside its peers, taking turns, and print the ratios. See docs/benchmarks.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from cnnlab.data.folders import default_data_dir

PEERS = Path(__file__).resolve().parent / "peers"
CNNLAB = [sys.executable, "-m", "cnnlab"]
AVX2 = {  # What holds each library, and the peers' too, to the instructions of most laptops.
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+avx,+f16c,+bmi,+bmi2,+sse4.2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
Timing = tuple[float, str]  # Seconds, and a remark.


class Bench:
    def __init__(self, options: argparse.Namespace, data_dir: Path, scratch: Path) -> None:
        self.peer_python, self.data_dir, self.scratch = options.peers, data_dir, scratch
        self.autogluon_python, self.seconds = options.autogluon, options.seconds
        self.photos = options.photos or data_dir / "weather" / "dataset2"
        self.data_words = options.data
        self.last_run, self.seed = scratch, options.seed

    def timed(self, *command: object) -> Timing:
        """A whole command's time with a cold cnnlab cache, and the last line that it printed."""
        environment = os.environ | {"CNNLAB_CACHE": tempfile.mkdtemp(dir=self.scratch)}
        started = time.perf_counter()
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, env=environment
        )
        if done.returncode:
            sys.exit(done.stderr)
        return time.perf_counter() - started, done.stdout.splitlines()[-1]

    def ours(self, *words: str) -> Timing:
        self.last_run = Path(tempfile.mkdtemp(dir=self.scratch))
        where = [f"data_dir={self.data_dir}", f"run_dir={self.last_run}"]
        seconds, _ = self.timed(*CNNLAB, "train", *words, *where)
        return seconds, self.accuracy()

    def seeded(self, *words: str) -> Timing:
        seconds, accuracy = self.ours(*words, f"seed={self.seed}")
        return seconds, f"{accuracy}, seed {self.seed}"

    def accuracy(self) -> str:
        """On every test photo, as the peers are scored."""
        test = self.metrics()["test"]
        return f"accuracy {test.get('with_overlap', test)['accuracy']:.2%}"

    def metrics(self) -> dict:
        return json.loads((self.last_run / "metrics.json").read_text())

    def our_epoch(self, *words: str) -> Timing:
        """A warm epoch of 45,000 + 5,000 images, scaled up to the peers' 50,000 + 10,000."""
        self.ours("experiment=cifar10_cnn3block", "epochs=2", "report=false", "trainer=cpu", *words)
        epoch = self.metrics()["history"][-1]
        validation = epoch["val_seconds"]
        return (epoch["seconds"] - validation) * 50 / 45 + 2 * validation, self.metrics()[
            "hardware"
        ]["precision"]

    def peer_epoch(self, script: str, *words: str) -> Timing:
        return float(self.timed(self.peer_python, PEERS / script, self.data_dir, *words)[1]), ""

    def peer_on_photos(self, script: str, *words: object, python: str = "") -> Timing:
        seconds, accuracy = self.timed(
            python or self.peer_python,
            PEERS / script,
            self.photos,
            self.last_run / "split.csv",
            *words,
        )
        return seconds, f"accuracy {float(accuracy):.2%}"

    def our_warm_run(self, *words: str) -> Timing:
        """The second trial of a sweep, which finds the device and any compiled code ready."""
        sweep = Path(tempfile.mkdtemp(dir=self.scratch))
        where = [f"data_dir={self.data_dir}", f"run_dir={sweep}"]
        self.timed(*CNNLAB, "train", "-m", "seed=1,2", "report=false", *words, *where)
        self.last_run = max(sweep.glob("*/metrics.json"), key=os.path.getmtime).parent
        return self.metrics()["seconds"]["total"], self.accuracy()

    def airbench(self, runs: int) -> Timing:
        """One run is timed as a whole command. Of more, the last is timed alone."""
        script, folder = PEERS / "airbench_94.py", self.scratch / "airbench"
        if not folder.exists():
            self.timed(self.peer_python, script, self.data_dir, folder, 0)
        whole, printed = self.timed(self.peer_python, script, self.data_dir, folder, runs)
        last, accuracy = map(float, printed.split())
        return whole if runs == 1 else last, f"accuracy {accuracy:.2%}"

    def predict(self, *command: object) -> Timing:
        return self.timed(*command)[0], ""

    def contests(self) -> dict[str, dict[str, Callable[[], Timing]]]:
        """In each, the first is the one that the others are measured against."""
        photos = ["data=photos", f"data.path={self.photos}", *self.data_words]
        on_gpu = ["experiment=cifar10_94", "trainer.accelerator=cuda"]

        def our_prediction() -> Timing:
            self.ours(*photos)
            return self.predict(
                *CNNLAB, "predict", f"checkpoint={self.last_run}", f"input={self.photos}"
            )

        def autogluon() -> Timing:
            script, python = "autogluon_photos.py", self.autogluon_python
            return self.peer_on_photos(script, self.seconds, python=python)

        return {
            "budget": {
                "cnnlab": lambda: self.ours(*photos, f"budget={self.seconds}s"),
                "fastai": lambda: self.peer_on_photos("fastai_photos.py", self.seconds),
                **({"AutoGluon": autogluon} if self.autogluon_python else {}),
                "cnnlab's default": lambda: self.ours(*photos),
                "with folds=5": lambda: self.ours(*photos, "folds=5"),
            },
            "epoch": {
                "cnnlab": self.our_epoch,
                "Keras (K)": lambda: self.peer_epoch("keras_cnn3block.py"),
                "cnnlab in fp32": lambda: self.our_epoch("trainer.precision=32"),
                "plain PyTorch": lambda: self.peer_epoch("torch_cnn3block.py", "plain"),
                "stock Lightning": lambda: self.peer_epoch("torch_cnn3block.py", "lightning"),
            },
            "cifar": {
                "K": lambda: self.peer_epoch("keras_cnn3block.py"),
                "epoch": self.our_epoch,
                "cifar10_85": lambda: self.seeded("experiment=cifar10_85"),
                "cnn3block": lambda: self.seeded("data=cifar10", "model=cnn3block"),
                "cifar10_94": lambda: self.seeded("experiment=cifar10_94"),
            },
            "photos": {
                "cnnlab": lambda: self.ours(*photos),
                "fastai": lambda: self.peer_on_photos("fastai_photos.py"),
            },
            "weather": {
                "cnnlab": lambda: self.ours("experiment=weather", f"data.path={self.photos}"),
                "the tutorial's loop": lambda: self.peer_on_photos("weather_tutorial.py"),
            },
            "predict": {
                "cnnlab": our_prediction,
                "PIL and torchvision": lambda: self.predict(
                    self.peer_python,
                    PEERS / "plain_predict.py",
                    self.photos,
                    self.last_run / "checkpoints/best.ckpt",
                ),
            },
            "gpu-warm": {
                "cnnlab": lambda: self.our_warm_run(*on_gpu, "compile=true"),
                "airbench": lambda: self.airbench(2),
                "cnnlab, not compiled": lambda: self.our_warm_run(*on_gpu),
            },
            "gpu-cold": {
                "cnnlab": lambda: self.ours(*on_gpu),
                "airbench": lambda: self.airbench(1),
            },
        }


def hold(
    contest: str, entrants: dict[str, Callable[[], Timing]], rounds: int, bench: Bench
) -> None:
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(rounds):
        for name, run in entrants.items():
            seconds, remark = run()
            times[name].append(seconds)
            print(f"  {name:22}{seconds:7.1f} s  {remark}", flush=True)
        bench.seed += 1
    print(f"{contest}: median of {rounds}")
    first = median(next(iter(times.values())))
    for name, seconds in times.items():
        print(f"  {name:22}{median(seconds):7.1f} s {median(seconds) / first:6.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "contests",
        nargs="*",
        default=["epoch", "photos", "weather", "predict"],
        help="epoch, photos, weather and predict, the default; cifar; budget; gpu-warm; gpu-cold",
    )
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the bench extra")
    parser.add_argument("--autogluon", help="a Python that has autogluon.multimodal")
    parser.add_argument("--photos", type=Path, help="a folder, in place of the weather photos")
    parser.add_argument("--data", nargs="*", default=[], help="words such as data.label_column=")
    parser.add_argument("--seconds", type=int, default=300, help="for each entrant of budget")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="*", help="the entrants to run, by name")
    parser.add_argument("--seed", type=int, default=100, help="of the first round of cifar")
    parser.add_argument("--avx2", action="store_true", help="imitate a CPU that has only AVX2")
    options = parser.parse_args()
    os.environ.update(AVX2 if options.avx2 else {})
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(default_data_dir()), Path(scratch))
        for contest in options.contests:
            entrants = bench.contests()[contest]
            chosen = {name: entrants[name] for name in options.only or entrants}
            hold(contest, chosen, options.rounds, bench)
        print("\n", bench.metrics()["hardware"], bench.metrics()["versions"])
        listed = subprocess.check_output([options.peers, "-m", "pip", "freeze"], text=True).split()
        print(
            " peers:",
            *(
                p
                for p in listed
                if p.startswith(("airbench", "fastai=", "keras=", "tensorflow", "torch="))
            ),
        )


if __name__ == "__main__":
    main()
