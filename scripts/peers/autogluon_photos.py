"""AutoGluon's image classifier on the split of a cnnlab run, in so many seconds.

Prints the test accuracy. Further words, as KEY=VALUE, replace its settings here.
"""

import math
import sys
import tempfile
import time
from pathlib import Path

started = time.perf_counter()

import pandas  # noqa: E402 - The imports count towards its time.
import torch  # noqa: E402
import yaml  # noqa: E402
from autogluon.multimodal import MultiModalPredictor  # noqa: E402

folder, split_file, seconds, *words = sys.argv[1:]
split = pandas.read_csv(split_file, dtype=str, keep_default_na=False)
split["image"] = [str(Path(folder, image).absolute()) for image in split.image]
train, val, test = (
    split[split.split == side][["image", "label"]] for side in ("train", "val", "test")
)
# Its defaults are for a GPU and no clock: batches of 128, a low rate, and a schedule of 20 epochs.
settings = {
    "env.precision": "bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else 32,
    "env.batch_size": 32,
    "env.per_gpu_batch_size": 32,
    "env.num_workers": 0,
    "env.num_workers_inference": 0,
    "optim.lr": 1e-3,
    "optim.max_epochs": min(20, math.ceil(float(seconds) * 50 / len(train))),
} | {key: yaml.safe_load(value) for key, value in (word.split("=") for word in words)}
with tempfile.TemporaryDirectory() as scratch:
    predictor = MultiModalPredictor("label", path=f"{scratch}/run", verbosity=0)
    predictor.fit(
        train,
        tuning_data=val,
        presets="medium_quality",
        hyperparameters=settings,
        time_limit=int(float(seconds) - (time.perf_counter() - started)),
        seed=0,
    )
    for side in (val, test):
        print((predictor.predict(side[["image"]]) == side.label).mean())
