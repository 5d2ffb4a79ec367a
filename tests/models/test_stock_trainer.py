"""The LightningModule on a Trainer of the user's own."""

from pathlib import Path

import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.tuner import Tuner
from making import ROOT, metrics, rows
from torch.utils.data import DataLoader, TensorDataset

import cnnlab
from cnnlab.data.digits import Digits
from cnnlab.data.images import to_unit_range
from cnnlab.models.classifier import Classifier

pytestmark = pytest.mark.filterwarnings("ignore")


def loader(images, **options):
    pixels = to_unit_range(torch.from_numpy(images.load()))
    return DataLoader(TensorDataset(pixels, torch.from_numpy(images.labels)), 32, **options)


def trainer(**options):
    return Trainer(accelerator="cpu", enable_progress_bar=False, **options)


def test_it_trains_in_train_mode_and_saves_a_checkpoint_that_loads():
    data, stock = Digits(batch_size=32), trainer(max_epochs=3)
    model = Classifier("cnn3block", **data.model_arguments()).eval()
    stock.fit(model, data)
    assert model.network.norm1.num_batches_tracked == stock.global_step > 0
    assert stock.test(model, data)[0]["test_accuracy"] > 0.9
    stock.save_checkpoint("stock.ckpt")
    assert cnnlab.load("stock.ckpt").classes == data.splits.classes


def test_it_fits_tests_and_predicts_with_ordinary_loaders():
    torch.manual_seed(0)
    splits, stock = Digits().splits, trainer(max_epochs=3)
    model = Classifier("speednet", splits.classes, (8, 8, 1), lr=0.01, width=16)
    unset = model.network.whiten.filters.clone()
    stock.fit(model, loader(splits.train, shuffle=True), loader(splits.val))
    assert not torch.equal(model.network.whiten.filters, unset)
    accuracy = stock.test(model, loader(splits.test))[0]["test_accuracy"]
    again = Classifier.load_from_checkpoint(stock.checkpoint_callback.best_model_path)
    probabilities = torch.cat(stock.predict(again, loader(splits.test)))
    assert again.lr == 0.01 and accuracy > 0.9
    assert (probabilities.argmax(1).numpy() == splits.test.labels).mean() == pytest.approx(accuracy)
    adapted = again.network.whiten.filters.clone()
    trainer(max_steps=2).fit(again, loader(splits.val))
    assert torch.equal(again.network.whiten.filters, adapted)


def test_a_runs_checkpoint_gives_that_runs_answers(digits_run):
    model = Classifier.load_from_checkpoint(digits_run / "checkpoints/best.ckpt")
    stock = trainer(precision=metrics(digits_run)["hardware"]["precision"])
    confidence = torch.cat(stock.predict(model, loader(Digits().splits.test))).amax(1)
    stored = [float(row["confidence"]) for row in rows(digits_run / "predictions.csv")]
    assert confidence.tolist() == pytest.approx(stored, abs=0.02)
    assert model.recipe.optimizer == "muon"


def test_a_stored_checkpoint_loads_and_one_that_names_code_does_not_run_it():
    content = torch.load(ROOT / "tests/stored/format1/checkpoints/best.ckpt")
    torch.save(content | {"hyper_parameters": {"_instantiator": "os.mkdir"}}, "theirs.ckpt")
    model = Classifier.load_from_checkpoint("theirs.ckpt")
    assert torch.equal(model.network.head.weight, content["state_dict"]["network.head.weight"])
    assert [file.name for file in Path().iterdir()] == ["theirs.ckpt"]


def test_lightnings_tuner_finds_a_rate_that_is_then_used():
    torch.manual_seed(0)
    data, stock = Digits(batch_size=32), trainer(max_epochs=3)
    model = Classifier("mnist_cnn", **data.model_arguments(), lr=1e-7)
    found = Tuner(stock).lr_find(model, datamodule=data, min_lr=1e-5, num_training=60)
    assert 1e-4 < model.lr == found.suggestion() < 0.3
    losses = found.results["loss"]  # At 1e-7 throughout, it would neither fall nor blow up.
    assert min(losses[10:]) < losses[10] - 0.1 and losses[-1] > min(losses[10:]) + 0.1
    stock.fit(model, data)
    assert stock.optimizers[0].param_groups[0]["lr"] == model.lr
    assert stock.test(model, data)[0]["test_accuracy"] > 0.7


def test_a_pretrained_classifier_has_its_weights(backbone):
    options = dict(word.removeprefix("model.").split("=") for word in backbone[:2])
    model = Classifier("pretrained", ["a", "b"], (32, 32, 3), **options)
    stored = torch.load(options["weights"])
    assert torch.equal(model.network.backbone.conv1[0].weight, stored["conv1.0.weight"])
