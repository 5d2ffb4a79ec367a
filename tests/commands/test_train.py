import os
import sys
from pathlib import Path

import pytest
import torch
import yaml
from making import (
    ROOT,
    cli,
    metrics,
    photo_folder,
    rows,
    same_weights,
    shell,
    snapshot,
    start,
    weights,
)

from cnnlab.config.plain import from_plain
from cnnlab.config.schema import TrainConfig
from cnnlab.config.trainer import TrainerSettings
from cnnlab.devices.hardware import choose_hardware
from cnnlab.evaluation.advice.usual import usual_settings

QUICK = ["model=mnist_cnn", "epochs=1", "report=false"]


def test_the_default_command_scores_97_percent_and_prints_nothing_stray(tmp_path):
    printed = shell(
        f"run_dir={tmp_path}/run", command=[sys.executable, "-m", "src.train"], cwd=ROOT
    )
    found, predictions = metrics("run"), rows("run/predictions.csv")
    assert found["test"]["accuracy"] >= 0.97 and sum(found["counts"].values()) == 1797
    assert found["test"]["accuracy"] == pytest.approx(
        sum(r["label"] == r["predicted"] for r in predictions) / len(predictions)
    )
    assert (
        len(found["seconds"]["epochs"]) == 15
        and sum(found["seconds"]["epochs"]) < found["seconds"]["total"]
    )
    assert printed.startswith("Data: ") and printed.endswith("run/report.html\n")
    assert not [word for word in ("Warning", "Tip", "GPU available", "\x1b") if word in printed]


def test_the_same_seed_gives_the_same_weights_also_from_the_saved_config():
    cli("train", "epochs=1", "report=false", "run_dir=a")
    cli("train", "config=a/config.yaml", "run_dir=b")
    cli("train", "config=a/config.yaml", "run_dir=c", "seed=1")
    assert same_weights(weights("a"), weights("b")) and not same_weights(weights("a"), weights("c"))


@pytest.mark.parametrize(
    "file",
    sorted(file for file in (ROOT / "conf").glob("*/*.yaml") if file.parent.name != "tuned"),
    ids=lambda f: f"{f.parent.name}={f.stem}",
)
def test_every_shipped_config_composes(file, digits_run):
    needs = [f"finetune={digits_run}"] if file.parts[-2:] == ("experiment", "mnist_c.yaml") else []
    needs += ["model._target_=mine.Net"] if file.stem == "own" else []
    config = yaml.safe_load(cli("train", f"{file.parent.name}={file.stem}", *needs, "--cfg", "job"))
    assert config["choices"][file.parent.name] == file.stem


@pytest.mark.parametrize("file", sorted((ROOT / "conf/tuned").glob("*_*")), ids=lambda f: f.stem)
def test_tuned_figures_hold_for_their_combination_alone_and_yield_to_typed_ones(file, digits_run):
    data, model, recipe = file.stem.rsplit("_", 2)

    def composed(*words):
        return yaml.safe_load(
            cli("train", f"data={data}", f"model={model}", *words, "--cfg", "job")
        )

    tuned = yaml.safe_load(file.read_text())
    assert composed()["lr"] == composed(f"recipe={recipe}")["lr"] == tuned["lr"]
    assert composed("recipe=adam")["lr"] == 0.001 and composed("lr=0.5")["lr"] == 0.5
    assert usual_settings(from_plain(TrainConfig, composed())).lr == tuned["lr"]
    for word in ("tuned=none", "model.network=cnn2block", "recipe.optimizer=sgd"):
        assert composed(word)["lr"] == 0.02
    assert usual_settings(from_plain(TrainConfig, composed("tuned=none"))).lr == 0.02
    assert file.stem in cli("train", f"tuned={file.stem}s", "--cfg", "job", status=1)
    words = [f"finetune={digits_run}", f"data={data}", f"recipe={recipe}", "--cfg", "job"]
    assert not yaml.safe_load(cli("train", *words))["recipe"]["renormalize"]


def test_no_experiment_is_the_default():
    assert cli("train", "experiment=null", "--cfg", "job") == cli("train", "--cfg", "job")


def test_a_backbone_is_fine_tuned_in_the_recipes_batches_or_in_its_sources_smaller_ones(photo_run):
    def batch_size(source):
        return yaml.safe_load(cli("train", f"finetune={source}", "--cfg", "job"))["batch_size"]

    words = ["recipe=probe", "batch_size=8", "report=false", "run_dir=small"]
    cli("train", f"finetune={photo_run}", *words)
    assert (batch_size(photo_run), batch_size("small")) == (16, 8)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("data=mnist", {"model": "mnist_cnn", "augment": "digits", "recipe": "muon"}),
        ("data=photos", {"model": "pretrained", "recipe": "probe"}),
        ("data=weather model=speednet", {"recipe": "speednet"}),
        (
            "+experiment=weather_regularized",
            {"model": "weather_cnn", "recipe": "adam", "augment": "none"},
        ),
    ],
)
def test_data_brings_its_model_and_a_model_its_recipe(words, expected):
    assert (
        expected.items()
        <= yaml.safe_load(cli("train", *words.split(), "--cfg", "job"))["choices"].items()
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("epoch=3", "Did you mean epochs?"),
        ("data=cifar", "cifar10, cifar100"),
        ("data.pth=x", "Did you mean data.path?"),
        ("trainer.precison=16", "Did you mean trainer.precision?"),
        ("trainer.max_tme=1", "Did you mean max_time?"),
        ("++data.colour=1", "colour"),
        ("recipe.optimizer=lion", "adam, adamw, sgd, muon"),
        ("epochs=0", "epochs must be a whole number"),
        ("batch_size=2.5", "batch_size must be a whole number"),
        ("lr=nan", "lr must be a number"),
        ("lr=1,2", "-m"),
        ("lr=(", "Cannot read"),
        ("augment.flip=maybe", "true or false"),
        ("data.val_fraction=1.5", "from 0 to 0.9"),
        ("model.dropout=3", "model.dropout"),
        ("model=speednet model.width=wide", "model.width"),
        ("model=pretrained model.name=resnet19", "Did you mean resnet"),
        ("trainer.precision=8", "bf16-mixed"),
        ("trainer.devices=0", "trainer.devices"),
        ("freeze=[conv9]", "conv1, norm1, conv2"),
        ("freeze=99", "nothing to train"),
        ("data=photos", "data.path=FOLDER"),
        ("data=cifar10 data.path=nowhere", "nowhere does not exist"),
        ("experiment=mnist_c", "finetune=RUN"),
        ("resume=nowhere", "not a run folder"),
        ("cifar10", "key=value"),
        ("data.path=birds", "add data=photos"),
        ("recipe.patience=1 data.val_fraction=0", "needs a validation set"),
        ("~epochs", "key=value"),
        ("logger=wandb", "csv, none, tensorboard"),
        ("trainer.max_epochs=2 epochs=3", "one setting"),
        ("-m loss=glob(*)", "List the choices"),
        ("+model.loss=focal", "Give it as loss"),
        ("loss=focl", "Did you mean focal?"),
        ("loss=focal loss.gama=1", "gama"),
        ("callbacks=early_stopping callbacks.patience=1", "callbacks.NAME.KEY"),
        ("callbacks=early_stopping data.val_fraction=0", "needs a validation set"),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=val_f1", "mode=max"),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=val/acc", "val_accuracy"),
        ("recipe.optimizer=torch.optim.SGD", "optimizer._target_="),
        ("optimizer.nesterov=true", "no _target_"),
        ("scheduler._target_=torch.optim.lr_scheduler.StepLR", "step_size"),
        ("augment._target_=no.such.Class", "Cannot import"),
        (
            "augment._target_=torchvision.transforms.v2.Resize augment.size=4",
            "keep an image's shape",
        ),
        ("augment.start_scale=0.5 data=digits model=mnist_cnn", "takes any size"),
    ],
)
def test_bad_input_gets_a_short_message_and_leaves_nothing(words, message):
    error = cli("train", *words.split(), status=1).partition("Error: ")[2]
    assert message in error and len(error.splitlines()) <= 2
    assert not list(Path().glob("logs/*"))


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("--help", 0),
        ("train --help", 0),
        ("train modle=x", 1),
        ("train recipe.schedule=x", 1),
        ("train --help recipe", 0),
        ("train -m modle=x,y", 1),
        ("train logger=tensorbord", 1),
        ("train augment.flip=maybe", 1),
        ("train data.val_fraction=2", 1),
        ("train model.network=x", 1),
        ("train trainer.precision=x", 1),
        ("train data=photos data.path=nowhere", 1),
        ("train data=photos data.path=. data.twins=x", 1),
        ("train data=photos data.path=. model.weights=nowhere", 1),
        ("train finetune=nowhere", 1),
        ("inspect data=photos data.path=nowhere", 1),
        ("evaluate checkpoint=nowhere", 1),
        ("predict checkpoint=nowhere input=.", 1),
    ],
)
def test_help_and_typing_errors_do_not_wait_for_torch(words, status):
    printed = shell(
        *words.split(), status=status, command=[sys.executable, "-X", "importtime", "-m", "cnnlab"]
    )
    assert "cnnlab.cli" in printed and " torch." not in printed


def test_a_used_run_dir_is_left_alone(digits_run):
    before = snapshot(digits_run)
    assert "already holds a run" in cli("train", f"run_dir={digits_run}", status=1)
    assert snapshot(digits_run) == before


@pytest.mark.parametrize(
    "name", ["a=b, c (1) [x] 'q' & #é猫", "2024_01", "b,c", "${x}", "back\\slash"]
)
def test_a_path_is_taken_as_typed(name):
    photo_folder(name, {"a": 5, "b": 5})
    cli("train", "data=photos", f"data.path={name}", "data.size=16", *QUICK, f"run_dir={name}.run")
    cli("evaluate", f"checkpoint={name}.run", "report=false", "run_dir=again")
    assert metrics("again")["test"]["loss"] == metrics(f"{name}.run")["test"]["loss"]


@pytest.mark.parametrize(
    ("counts", "message"),
    [({"a": 9}, "no two classes"), ({"a": 1, "b": 1}, "No images are left for a test set")],
)
def test_too_few_photos_are_refused(counts, message):
    assert message in cli(
        "train", "data=photos", f"data.path={photo_folder('p', counts)}", *QUICK, status=1
    )


def test_started_inside_the_photos_it_writes_beside_them(monkeypatch):
    before = snapshot(root := photo_folder("p", {"a": 5, "b": 5}).absolute())
    monkeypatch.chdir(root)
    cli("train", "data=photos", "data.path=.", *QUICK)
    assert snapshot(root) == before and list(root.parent.glob("logs/*/metrics.json"))


def test_a_diverging_loss_stops_the_run():
    assert "diverged in epoch 1" in cli("train", *QUICK, "lr=1e30", "run_dir=run", status=1)
    assert not Path("run/metrics.json").exists()


def test_any_trainer_argument_can_be_given():
    callback = "++trainer.callbacks=[{_target_:lightning.pytorch.callbacks.Timer}]"
    cli(
        "train",
        *QUICK,
        "++trainer.limit_train_batches=3",
        "recipe=adamw",
        "++trainer.gradient_clip_val=1",
        callback,
        "run_dir=run",
    )
    saved = torch.load("run/checkpoints/last.ckpt")
    assert saved["global_step"] == 3 and "Timer" in saved["callbacks"]


@pytest.mark.parametrize(
    ("in_silicon", "allowed", "precision"),
    [(True, True, "bf16-mixed"), (False, True, "32-true"), (True, False, "32-true")],
)
def test_bf16_needs_both_the_instructions_and_onednn(in_silicon, allowed, precision, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: in_silicon)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: allowed)
    assert choose_hardware(TrainerSettings(accelerator="cpu")).precision == precision


@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="needs a CPU with bf16")
def test_bf16_is_not_used_where_onednn_is_held_to_avx2():
    shell(
        "train",
        *QUICK,
        "trainer=cpu",
        "run_dir=run",
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"},
    )
    assert metrics("run")["hardware"]["precision"] == "32-true"


def test_without_weights_or_network_it_names_a_model_that_needs_neither(photos):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "empty"}
    assert "model=speednet" in shell(
        "train", "data=photos", f"data.path={photos}", status=1, env=offline
    )


def test_a_frozen_backbone_runs_once_for_any_number_of_epochs_and_runs(
    photos, backbone, photo_run, monkeypatch
):
    from cnnlab.models.pretrained import Pretrained

    sizes, embed = [], Pretrained.embed
    monkeypatch.setattr(
        Pretrained, "embed", lambda self, images: sizes.append(len(images)) or embed(self, images)
    )
    cli(
        "train",
        "data=photos",
        f"data.path={photos}",
        *backbone,
        "seed=1",
        "report=false",
        "run_dir=run",
    )
    assert set(sizes) == {1}  # The model summary's.
    assert metrics("run")["test"]["accuracy"] > 0.9 and len(rows("run/suspect_labels.csv")) == 90


def test_unfreezing_trains_the_backbone(photos, backbone, photo_run):
    cli(
        "train",
        "data=photos",
        f"data.path={photos}",
        *backbone,
        "recipe=unfreeze",
        "epochs=1",
        "report=false",
        "run_dir=run",
    )
    name = "network.backbone.conv1.0.weight"
    assert not torch.equal(weights("run")[name], weights(photo_run)[name])
    cli("report", "run")
    frozen = ["data=photos", f"data.path={photos}", *backbone, "model.head=linear", "report=false"]
    cli("train", *frozen, "run_dir=frozen")
    assert rows("run/suspect_labels.csv") == rows("frozen/suspect_labels.csv")


@pytest.mark.parametrize(
    ("words", "is_kept"),
    [
        ("recipe=unfreeze", True),
        ("thaw_epoch=1", True),
        ("finetune={run}", True),
        ("recipe=unfreeze recipe.fixed_statistics=false", False),
    ],
)
def test_a_learning_backbone_keeps_its_statistics(photos, backbone, photo_run, words, is_kept):
    words = [*words.format(run=photo_run).split(), *backbone * ("finetune" not in words)]
    cli(
        "train",
        "data=photos",
        f"data.path={photos}",
        *words,
        "epochs=2",
        "report=false",
        "run_dir=run",
    )
    before, after, norm = weights(photo_run), weights("run"), "network.backbone.bn1"
    assert not torch.equal(before[f"{norm}.weight"], after[f"{norm}.weight"])
    assert torch.equal(before[f"{norm}.running_var"], after[f"{norm}.running_var"]) == is_kept


def test_the_mnist_experiment_reaches_the_tutorials_accuracy_and_fine_tunes_on_mnist_c(real_data):
    common = [f"data_dir={real_data}", "report=false"]
    cli("train", "experiment=mnist", *common, "run_dir=base")
    cli("train", "experiment=mnist_c", "finetune=base", *common, "run_dir=tuned")
    assert metrics("base")["test"]["accuracy"] >= 0.986
    tuned = metrics("tuned")
    assert tuned["test"]["corruption_mean"] > tuned["before"]["corruption_mean"] + 0.06
    assert tuned["parameters"]["total"] - tuned["parameters"]["trainable"] == 320


def test_two_runs_at_once_share_the_cache_and_get_a_folder_each():
    words = ["train", "data=photos", f"data.path={photo_folder('p', {'a': 30, 'b': 30})}", *QUICK]
    runs = [start(*words), start(*words)]
    assert all("Test accuracy" in run.communicate()[0] for run in runs)
    assert same_weights(*map(weights, Path("logs").iterdir()))
