"""fastai's usual recipe on the split of a cnnlab run. Prints the test accuracy."""

import sys

import pandas
import torch
from fastai.vision import all as fastai

folder, split_file = sys.argv[1:3]
split = pandas.read_csv(split_file)
known, test = split[split.split != "test"].copy(), split[split.split == "test"]
known["is_valid"] = known.split == "val"
fastai.set_seed(0)
loaders = fastai.ImageDataLoaders.from_df(
    known, folder, valid_col="is_valid", item_tfms=fastai.Resize(224)
)
learner = fastai.vision_learner(loaders, "resnet18.a1_in1k", metrics=fastai.accuracy)
learner.model.to(memory_format=torch.channels_last)
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(3)
    print(learner.validate(dl=loaders.test_dl(test, with_labels=True))[1])
