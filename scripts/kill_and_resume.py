"""Kill runs at random moments, resume them, and compare their weights with an unbroken run's."""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

TRAIN = [sys.executable, "-m", "cnnlab", "train"]
WORDS = ["trainer=cpu", "epochs=20", "report=false"]


def start(run: Path) -> subprocess.Popen:
    process = subprocess.Popen(
        [*TRAIN, *WORDS, f"run_dir={run}"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while not (run / "config.yaml").exists() and process.poll() is None:
        time.sleep(0.01)
    return process


def weights(run: Path) -> list[torch.Tensor]:
    files = [run / "checkpoints" / name for name in ("best.ckpt", "last.ckpt")]
    return [tensor for file in files for tensor in torch.load(file)["state_dict"].values()]


with tempfile.TemporaryDirectory() as scratch:
    unbroken, count, identical = (
        Path(scratch, "unbroken"),
        int(sys.argv[1]) if sys.argv[1:] else 20,
        0,
    )
    process, started = start(unbroken), time.perf_counter()
    process.wait()
    length = time.perf_counter() - started
    for number in range(count):
        run, moment = Path(scratch, str(number)), random.uniform(0, 0.95 * length)
        how = random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
        process = start(run)
        time.sleep(moment)
        process.send_signal(how)
        status = process.wait()
        subprocess.run([*TRAIN, f"resume={run}"], stdout=subprocess.DEVNULL, check=True)
        is_same = all(map(torch.equal, weights(run), weights(unbroken), strict=True))
        identical += is_same
        print(
            f"{how.name} at {moment:.1f} s, exit {status}:"
            f" {'identical' if is_same else 'DIFFERENT'}",
            flush=True,
        )
    print(f"{identical} of {count} runs resumed to identical weights")
    sys.exit(identical != count)
