"""What users of Lightning and Hydra type without reading our manual."""

import os
from pathlib import Path

import own_code
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import LearningRateFinder, StochasticWeightAveraging
from making import ROOT, cli, metrics, rows, same_weights, shell, weights
from sklearn.metrics import f1_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import cnnlab
from cnnlab.models.losses import FocalLoss
from cnnlab.runs.history import Epoch, best_epoch

QUICK = ["model=mnist_cnn", "epochs=2", "report=false"]
CALLBACKS = "lightning.pytorch.callbacks"
TEMPLATE_STYLE = """# @package _global_
paths: {output_dir: "${hydra:runtime.output_dir}"}
trainer: {max_epochs: 2}
data: {batch_size: 100}
optimizer: {_target_: torch.optim.Adam, _partial_: true, lr: 0.003}
scheduler: {_target_: torch.optim.lr_scheduler.CosineAnnealingLR, T_max: "${trainer.max_epochs}"}
logger:
  csv: {_target_: lightning.pytorch.loggers.CSVLogger, save_dir: "${paths.output_dir}/a"}
callbacks:
  bar: {_target_: lightning.pytorch.callbacks.RichProgressBar}
  keep:
    {_target_: lightning.pytorch.callbacks.ModelCheckpoint, dirpath: "${run_dir}/b", save_last: yes}
"""
NESTED_CLASSIFIER = {"_target_": "cnnlab.models.classifier.Classifier", "network": "os.abort"}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    run = tmp_path_factory.mktemp("plain") / "run"
    cli("train", *QUICK, f"run_dir={run}")
    return run


@pytest.mark.parametrize("logger", ["csv", "none", "[csv,tensorboard]"])
def test_the_logger_changes_neither_the_weights_nor_the_leaderboard(plain, logger):
    cli("train", *QUICK, f"logger={logger}", "run_dir=run")
    assert same_weights(weights("run"), weights(plain))
    assert bool(list(Path("run").glob("events.*"))) == ("tensorboard" in logger)
    assert "it has the settings and seed of" in cli("compare", "run", plain)


def test_the_csv_logger_has_the_settings_the_whole_curve_and_the_score_after_resuming():
    cli("train", *QUICK, "logger=csv", "run_dir=run")
    cli("train", "resume=run", "epochs=3")
    latest, found = max(Path("run/csv").iterdir()), metrics("run")
    logged = rows(latest / "metrics.csv")
    curve = {int(row["step"]): float(row["val/loss"]) for row in logged if row["val/loss"]}
    assert curve == pytest.approx({e["epoch"]: e["val_loss"] for e in found["history"]})
    assert float(logged[-1]["test/accuracy"]) == found["test"]["accuracy"]
    assert yaml.safe_load((latest / "hparams.yaml").read_text())["epochs"] == 3


def test_any_logger_gets_scalars_settings_and_figures():
    logger = own_code.Memory()
    run = cnnlab.train(model="mnist_cnn", epochs=2, logger=logger)
    assert logger.settings["model"] == "mnist_cnn" and not list(run.folder.glob("events.*"))
    assert ("test/accuracy", 2, run.metrics["test"]["accuracy"]) in logger.scalars
    assert [step for name, step, _ in logger.scalars if name == "lr"] == [1, 2]
    assert logger.images.count("val/confusion_matrix") == 2
    assert len(logger.images) - 2 == len(list(run.folder.glob("figures/*")))


def test_a_logger_named_by_its_target_writes_in_the_run_and_needs_trust_to_resume():
    target = "lightning.pytorch.loggers.CSVLogger"
    cli("train", *QUICK, f"logger._target_={target}", "logger.name=mine", "run_dir=run")
    assert Path("run/mine/version_0/metrics.csv").exists() and list(Path("run").glob("events.*"))
    assert f"trust=[{target}]" in cli("train", "resume=run", status=1)
    cli("train", "resume=run", "epochs=3", "logger=csv")


def test_callbacks_see_each_confusion_matrix_and_the_test_set_and_keep_what_they_logged():
    witness = own_code.Witness()
    run = cnnlab.train(*QUICK, callbacks=[witness], tta=True)
    counts, last = run.metrics["counts"], run.metrics["history"][-1]
    assert [int(matrix.sum()) for matrix in witness.matrices] == [counts["val"]] * 2
    assert witness.matrices[-1].trace() / counts["val"] == pytest.approx(last["val_accuracy"])
    assert witness.tested == counts["test"]
    assert witness.accuracy == pytest.approx(run.metrics["test"]["accuracy"])
    cnnlab.train(resume=run.folder, epochs=3)
    events = EventAccumulator(str(run.folder), {"images": 0}).Reload()
    assert len(events.Scalars("own")) == 2 and len(events.Scalars("test/accuracy")) == 1
    assert [image.step for image in events.Images("val/confusion_matrix")] == [1, 2, 3]


def test_keeping_by_macro_f1():
    cli("train", *QUICK, "recipe.keep=f1", "run_dir=run")
    found, answers = metrics("run"), rows("run/val_predictions.csv")
    expected = f1_score(
        *([r[key] for r in answers] for key in ("label", "predicted")), average="macro"
    )
    assert found["history"][found["best_epoch"] - 1]["val_f1"] == pytest.approx(expected)
    same = {"lr": 1, "train_loss": 1, "train_accuracy": 1, "val_loss": 1}
    history = [
        Epoch(epoch=1, val_accuracy=0.8, val_f1=0.7, **same),
        Epoch(epoch=2, val_accuracy=0.9, val_f1=0.5, **same),
    ]
    assert [best_epoch(history, keep) for keep in ("f1", "accuracy")] == [1, 2]


def test_early_stopping_ends_a_run_that_goes_on_only_if_it_changes():
    words = ["callbacks=early_stopping", "callbacks.early_stopping.patience=1"]
    words.append("callbacks.early_stopping.monitor=val/loss")  # As the loggers spell it.
    cli("train", *QUICK, *words, "callbacks.early_stopping.min_delta=9", "epochs=4", "run_dir=run")
    cli("train", "resume=run")
    assert len(metrics("run")["history"]) == 2
    cli("train", "resume=run", "callbacks.early_stopping.patience=3", "epochs=6")
    assert len(metrics("run")["history"]) == 4
    with pytest.warns(match="EarlyStopping"):
        cli("train", "resume=run", "callbacks=none")
    assert len(metrics("run")["history"]) == 6


def test_lightnings_checkpoint_and_rate_monitor_work_beside_ours(plain):
    own = f"callbacks.all={{_target_:{CALLBACKS}.ModelCheckpoint,save_last:true,monitor:val_f1}}"
    cli(
        "train",
        *QUICK,
        own,
        f"callbacks.lr._target_={CALLBACKS}.LearningRateMonitor",
        "run_dir=run",
    )
    assert same_weights(weights("run"), weights(plain))
    assert Path("run/checkpoints/more/last.ckpt").exists()
    assert any(tag.startswith("lr-") for tag in EventAccumulator("run").Reload().Tags()["scalars"])


@pytest.mark.parametrize("model", ["mnist_cnn", "cnn3block"])  # Without BatchNorm, and with it.
def test_the_model_after_weight_averaging_is_the_average(model):
    averaging = StochasticWeightAveraging(0.002, swa_epoch_start=6, annealing_epochs=1)
    run = cnnlab.train(model=model, epochs=8, report=False, callbacks=averaging)
    average = averaging._average_model.network.head.weight
    assert torch.equal(weights(run.folder, "best")["network.head.weight"], average)
    assert run.metrics["test"]["accuracy"] > 0.9


def test_warnings_about_a_users_own_code_are_shown():
    words = [*QUICK, "callbacks.mine._target_=own_code.LogsAnInteger"]
    printed = shell("train", *words, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")})
    assert "from my own callback" in printed and "my_count" in printed


def test_the_focal_loss_is_cross_entropy_with_easy_images_turned_down(plain):
    logits, labels = torch.tensor([[0.9, 0.1], [0.2, 0.8]]).log(), torch.tensor([0, 0])
    expected = -torch.tensor([0.1**2, 0.8**2]) * logits[:, 0]
    torch.testing.assert_close(FocalLoss(2)(logits, labels), expected)
    cli("train", *QUICK, "loss=focal", "run_dir=focal")
    cli("train", *QUICK, "loss=focal", "epochs=8", "run_dir=longer")
    cli("train", *QUICK, "loss=focal", "loss.gamma=0", "run_dir=flat")
    assert same_weights(weights("flat"), weights(plain))
    assert not same_weights(weights("focal"), weights(plain))
    assert metrics("longer")["test"]["accuracy"] > 0.9


def test_a_users_loss_trains_and_its_model_predicts_without_it():
    own_code.calls.clear()
    cli("train", *QUICK, "loss._target_=own_code.MeanHinge", "epochs=8", "run_dir=run")
    assert "hinge" in own_code.calls and metrics("run")["test"]["accuracy"] > 0.8
    assert len(cnnlab.load("run").classes) == 10
    assert "trust=[own_code.MeanHinge]" in cli("train", "resume=run", status=1)


def test_a_users_optimiser_and_scheduler_are_followed_also_after_resuming():
    words = ["model=mnist_cnn", "recipe=adam", "optimizer._target_=torch.optim.RMSprop"]
    words += ["scheduler._target_=torch.optim.lr_scheduler.StepLR", "scheduler.step_size=1"]
    words += ["scheduler.gamma=0.5", "report=false"]
    cli("train", *words, "epochs=3", "run_dir=unbroken")
    cli("train", *words, "epochs=1", "run_dir=run")
    cli("train", "resume=run", "epochs=3")
    assert [e["lr"] for e in metrics("run")["history"]] == pytest.approx([1e-3, 5e-4, 2.5e-4])
    assert (
        "square_avg" in torch.load("run/checkpoints/last.ckpt")["optimizer_states"][0]["state"][0]
    )
    assert same_weights(weights("run"), weights("unbroken"))


@pytest.mark.parametrize(
    ("scheduler", "is_as_expected"),
    [
        ({"_target_": "OneCycleLR", "max_lr": 0.01}, lambda r: r[0] < max(r) > 0.0099 > r[-1]),
        ({"_target_": "ReduceLROnPlateau", "patience": 0, "threshold": 9}, lambda r: r[-1] < r[0]),
    ],
)
def test_schedulers_that_need_the_run_length_or_the_loss_get_it(scheduler, is_as_expected):
    scheduler = scheduler | {"_target_": f"torch.optim.lr_scheduler.{scheduler['_target_']}"}
    witness = own_code.Witness()
    run = cnnlab.train(*QUICK, recipe="adam", scheduler=scheduler, callbacks=witness)
    assert is_as_expected(witness.rates)
    assert run.metrics["history"][-1]["lr"] == pytest.approx(witness.rates[-1])
    is_of_fixed_length = "OneCycle" in scheduler["_target_"]
    cli("train", f"resume={run.folder}", "epochs=3", status=int(is_of_fixed_length))
    cli("report", run.folder)


def test_the_schedule_ends_where_max_steps_does():
    witness = own_code.Witness()
    cnnlab.train(*QUICK, recipe="sgd", trainer={"max_steps": 30}, callbacks=witness)
    assert len(witness.rates) == 30 and witness.rates[-1] < 0.01 * max(witness.rates)


def test_a_torchvision_transform_augments_each_image_and_resumes_exactly(plain):
    words = [
        *QUICK,
        "+augment._target_=torchvision.transforms.v2.RandAugment",
        "+augment.num_ops=1",
    ]
    cli("train", *words, "recipe.schedule=constant", "recipe.warmup=0", "run_dir=run", "epochs=1")
    cli("train", "config=run", "epochs=2", "run_dir=unbroken")
    cli("train", "resume=run", "epochs=2")
    assert same_weights(weights("run"), weights("unbroken"))
    cli("train", *words, "run_dir=altered")
    losses = [metrics(run)["history"][-1]["train_loss"] for run in ("altered", plain)]
    assert losses[0] > losses[1]


@pytest.mark.parametrize(
    "words",
    [
        "model._target_=own_code.Small model.width=4",
        "model._target_=own_code.PatchEmbedding",
        "model._target_=timm.create_model model.model_name=test_resnet model.in_chans=1",
    ],
)
def test_a_network_is_named_by_its_target_and_opens_only_with_trust(words):
    # In bf16, oneDNN gives a wrong gradient for a strided 3x3 convolution on a single pixel.
    cli("train", *words.split(), "epochs=1", "trainer.precision=32", "report=false", "run_dir=run")
    name = words.split()[0].partition("=")[2]
    with pytest.raises(cnnlab.UserError, match="trust="):
        cnnlab.load("run")
    assert len(cnnlab.load("run", trust=name).classes) == 10


def test_a_users_backbone_gets_the_feature_cache_and_the_heads_start(photos, monkeypatch):
    words = ["data=photos", f"data.path={photos}", "model._target_=own_code.OwnBackbone"]
    words += ["recipe=probe", "lr=1e-9", "report=false"]

    def images_embedded():
        own_code.calls.clear()
        assert cnnlab.train(*words).metrics["test"]["accuracy"] > 0.9
        return sum(own_code.calls)

    first, cached = images_embedded(), images_embedded()
    assert first - cached == 90 and cached < 5  # The summaries and the cache's key take one each.
    monkeypatch.setattr(own_code.OwnBackbone, "scale", 2)  # Other code on the same weights.
    assert images_embedded() == first


def test_a_new_group_and_key_need_no_edit_of_ours():
    for name, text in {
        "width/wide.yaml": "units: 32",
        "experiment/mine.yaml": "# @package _global_\nrounds: 1\nepochs: ${rounds}\n"
        "defaults: [{override /model: own}]\n"
        "model: {_target_: own_code.Small, width: '${width.units}'}",
    }.items():
        Path("my_conf", name).parent.mkdir(parents=True)
        Path("my_conf", name).write_text(text)
    words = ["--config-dir=my_conf", "experiment=mine", "+width=wide", "report=false"]
    cli("train", *words, "rounds=2", "run_dir=run")
    stored = yaml.safe_load(Path("run/config.yaml").read_text())
    assert (stored["epochs"], stored["model"]["width"], stored["choices"]["width"]) == (
        2,
        32,
        "wide",
    )
    assert "Did you mean rounds?" in cli("train", *words, "round=2", status=1)
    assert "rounds cannot change" in cli(
        "train", "resume=run", "rounds=3", "trust=[own_code.Small]", status=1
    )


def test_lightnings_spelling_of_epochs_and_its_other_arguments_need_no_plus():
    cli(
        "train",
        "report=false",
        "trainer.max_epochs=1",
        "trainer.limit_train_batches=3",
        "run_dir=run",
    )
    assert torch.load("run/checkpoints/last.ckpt")["global_step"] == 3
    assert yaml.safe_load(Path("run/config.yaml").read_text())["epochs"] == 1


@pytest.mark.parametrize(
    "planted",
    [
        {"loss": {"_target_": "pathlib.Path.touch", "_args_": ["ran"]}},
        {"loss": {"_target_": "torch.nn.NLLLoss", "weight": NESTED_CLASSIFIER}},
        {"data": {"_target_": "cnnlab.data.cifar.pickle.loads"}},
        {
            "callbacks": {
                "x": {"_target_": f"{CALLBACKS}.Timer", "duration": {"_target_": "os.abort"}}
            }
        },
        {"augment": {"_target_": "torchvision.transforms.v2._transform.torch.save"}},
        {"logger": {"x": {"_target_": "lightning.pytorch.loggers.CSVLogger", "save_dir": "ran"}}},
    ],
)
def test_a_strangers_config_runs_no_code_of_theirs(plain, planted):
    stored = yaml.safe_load((plain / "config.yaml").read_text())
    Path("theirs.yaml").write_text(yaml.safe_dump(stored | planted))
    assert "trust=" in cli("train", "config=theirs.yaml", status=1) and not Path("ran").exists()


@pytest.mark.parametrize(
    "planted", [{"_target_": "os.mkdir", "_args_": ["ran"]}, NESTED_CLASSIFIER]
)
def test_a_strangers_checkpoint_builds_nothing_from_its_networks_options(plain, planted):
    content = torch.load(plain / "checkpoints/best.ckpt")
    content["cnnlab"]["blueprint"]["options"] = {"x": planted}
    torch.save(content, "theirs.ckpt")
    for words in (["train", "finetune=theirs.ckpt"], ["evaluate", "checkpoint=theirs.ckpt"]):
        assert f"trust=[{planted['_target_']}]" in cli(*words, status=1)
    assert not Path("ran").exists()


@pytest.mark.filterwarnings("ignore:Attribute .loss. is an instance")
def test_a_subclass_in_the_tutorials_style_trains_its_own_parameter_and_loads_it():
    words = [*QUICK, "epochs=6", "model._target_=own_code.Tutorial", "model.boost=2.0"]
    cli("train", *words, "report=true", "run_dir=run")
    model = own_code.Tutorial.load_from_checkpoint("run", strict=False, weights_only=True)
    assert model.gain == weights("run", "best")["gain"] != model.hparams.boost == 2
    assert metrics("run")["test"]["accuracy"] > 0.9


def test_a_subclass_may_choose_its_optimiser_but_not_change_what_is_scored():
    cli("train", *QUICK, "model._target_=own_code.OwnOptimizer", "run_dir=run")
    assert metrics("run")["history"][-1]["lr"] == 0.01
    assert "overrides forward" in cli("train", *QUICK, "model._target_=own_code.Inverted", status=1)


def test_the_rate_that_lightnings_finder_suggests_is_used():
    finder = LearningRateFinder(min_lr=1e-4, num_training_steps=40)
    run = cnnlab.train(*QUICK, recipe="adam", lr=1e-8, callbacks=finder)
    assert run.metrics["history"][-1]["lr"] == pytest.approx(finder.optimal_lr.suggestion())


def test_an_experiment_in_the_templates_style():
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/theirs.yaml").write_text(TEMPLATE_STYLE)
    words = ["-cd", "conf", "experiment=theirs", "model=mnist_cnn", "report=false"]
    typed = yaml.safe_load(cli("train", *words, "epochs=1", "lr=0.5", "--cfg", "job"))
    assert (typed["epochs"], typed["scheduler"]["T_max"], typed["lr"]) == (1, 1, 0.5)
    cli("train", *words)
    (run,) = Path("logs").iterdir()
    stored = yaml.safe_load((run / "config.yaml").read_text())
    assert (stored["epochs"], stored["batch_size"], stored["lr"]) == (2, 100, 0.003)
    assert (run / "a/lightning_logs").is_dir() and (run / "b/last.ckpt").exists()
    Path("conf/loss").mkdir()
    Path("conf/loss/focal.yaml").write_text("gamma: 5")
    assert "Rename it" in cli("train", *words, "loss=focal", status=1)
