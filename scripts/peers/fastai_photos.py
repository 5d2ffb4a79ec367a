"""fastai's usual recipe on the split of a cnnlab run. Prints the test accuracy.

It trains for three epochs, or if a number of seconds is given, for as many as fill them.
"""

import sys
import time

started = time.perf_counter()

import pandas  # noqa: E402 - The imports count towards its time.
import torch  # noqa: E402
from fastai.vision import all as fastai  # noqa: E402

folder, split_file, *seconds = sys.argv[1:]
split = pandas.read_csv(split_file, dtype=str, keep_default_na=False)
known, test = split[split.split != "test"].copy(), split[split.split == "test"]
known["is_valid"] = known.split == "val"
fastai.set_seed(0)
loaders = fastai.ImageDataLoaders.from_df(
    known, folder, valid_col="is_valid", item_tfms=fastai.Resize(224), bs=32 if seconds else 64
)
weights = "resnet18.tv_in1k" if seconds else "resnet18.a1_in1k"
learner = fastai.vision_learner(loaders, weights, metrics=fastai.accuracy)
learner.model.to(memory_format=torch.channels_last)
if seconds and torch.cpu._is_avx512_bf16_supported():  # Its own mixed precision is for CUDA.
    body = learner.model[0]
    in_bf16 = torch.autocast("cpu", torch.bfloat16)(body.forward)
    body.forward = lambda images: in_bf16(images).float()
with learner.no_bar(), learner.no_logging():
    if seconds:  # The two halves of `fine_tune`, with the first one timed.
        before = time.perf_counter()
        learner.freeze()
        learner.fit_one_cycle(1, slice(2e-3), pct_start=0.99)
        now = time.perf_counter()
        epochs = max(1, round((float(seconds[0]) - (now - started)) / (1.25 * (now - before))))
        learner.unfreeze()
        learner.fit_one_cycle(epochs, slice(1e-5, 1e-3), pct_start=0.3, div=5)
    else:
        learner.fine_tune(3)
    print(learner.validate(dl=loaders.test_dl(test, with_labels=True))[1])
