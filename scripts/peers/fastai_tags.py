"""fastai's multi-label recipe on the split of a cnnlab run. Prints the mean average precision."""

import sys

import pandas
import torch
from fastai.vision import all as fastai
from sklearn.metrics import average_precision_score

folder, split_file = sys.argv[1:]
split = pandas.read_csv(split_file, dtype=str, keep_default_na=False)
known, test = split[split.split != "test"].copy(), split[split.split == "test"]
known["is_valid"] = known.split == "val"
fastai.set_seed(0)
loaders = fastai.ImageDataLoaders.from_df(
    known, folder, valid_col="is_valid", label_delim=";", item_tfms=fastai.Resize(224)
)
learner = fastai.vision_learner(loaders, "resnet18.a1_in1k")
learner.model.to(memory_format=torch.channels_last)
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(3, 3e-3)
    shares, tags = learner.get_preds(dl=loaders.test_dl(test, with_labels=True))
print(average_precision_score(tags.numpy(), shares.numpy()))
