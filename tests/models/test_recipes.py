import pytest
import torch
from making import cli, metrics, weights

from cnnlab.config.recipe import Recipe
from cnnlab.models.classifier import Classifier
from cnnlab.models.optimizers import build_optimizer


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [1, 1, 1]),
        ("step", [1, 0.1, 0.01]),
        ("cosine", [1, 0.5, 0]),
        ("linear", [1, 0.5, 0]),
        ("one_cycle", [0, 0.81, 0]),
    ],
)
def test_schedules_at_the_start_middle_and_end(schedule, expected):
    factors = [
        Recipe(schedule=schedule, step_epochs=4).lr_factor(step, 1000, step // 100)
        for step in (0, 500, 999)
    ]
    assert factors == pytest.approx(expected, abs=0.005)


def test_the_rate_holds_between_rising_and_falling():
    recipe = Recipe(schedule="linear", warmup=0.2, hold=0.5)
    factors = [recipe.lr_factor(step, 1000, 0) for step in (99, 200, 600, 800, 1000)]
    assert factors == pytest.approx([0.5, 1, 1, 0.5, 0])


@pytest.mark.parametrize("recipe", ["adam", "adamw", "sgd", "muon"])
def test_every_optimiser_learns_the_digits_also_after_a_thaw(recipe):
    words = [
        "model=mnist_cnn",
        "augment=none",
        "batch_size=16",
        "freeze=1",
        "thaw_epoch=1",
        "report=false",
    ]
    cli("train", f"recipe={recipe}", *words, "epochs=5", "run_dir=run")
    assert metrics("run")["test"]["accuracy"] > 0.85


def test_earlier_layers_get_lower_rates():
    network = Classifier("cnn3block", ["a", "b"], (8, 8, 1)).network
    groups = build_optimizer(network, 1, Recipe(layer_decay=0.5), torch.float32).param_groups
    rate = {weight: group["lr"] for group in groups for weight in group["params"]}
    assert (
        rate[network.conv1.weight]
        == 0.5**6
        < rate[network.conv5.weight]
        < rate[network.head.weight]
        == 1
    )


def test_early_stopping_ends_the_run_and_last_is_still_the_last_epoch():
    cli(
        "train",
        "model=mnist_cnn",
        "recipe=adam",
        "lr=1e-12",
        "recipe.patience=2",
        "run_dir=run",
        "report=false",
    )
    assert metrics("run")["best_epoch"] == 1 and len(metrics("run")["history"]) == 3
    assert torch.load("run/checkpoints/last.ckpt")["epoch"] == 2
    cli("train", "resume=run")
    assert len(metrics("run")["history"]) == 3


def test_a_moving_average_is_what_checkpoints_hold():
    for name, ema in (("plain", 0), ("averaged", 0.99)):
        cli(
            "train",
            "model=mnist_cnn",
            "recipe=adam",
            "epochs=2",
            f"ema={ema}",
            "recipe.keep=last",
            f"run_dir={name}",
            "report=false",
        )
    stored = torch.load("averaged/checkpoints/last.ckpt")
    name = "network.head.weight"
    assert torch.equal(stored["current_model_state"][name], weights("plain")[name])
    assert torch.equal(weights("averaged", "best")[name], stored["state_dict"][name])
    assert not torch.equal(stored["state_dict"][name], weights("plain")[name])


def test_mixed_labels_still_teach():
    cli(
        "train",
        "model=mnist_cnn",
        "augment=none",
        "augment.mixup=0.4",
        "augment.cutmix=1",
        "run_dir=run",
        "report=false",
    )
    assert metrics("run")["test"]["accuracy"] > 0.9


def test_a_run_of_a_few_steps_is_scored_with_statistics_that_fit_its_weights(photos):
    words = ["data=photos", f"data.path={photos}", "model=cnn3block", "data.size=32"]
    cli("train", *words, "epochs=5", "report=false", "run_dir=run")
    found = metrics("run")
    assert found["history"][-1]["val_accuracy"] > 0.9 and found["test"]["accuracy"] > 0.9
