"""A run's findings, the most useful first. `scripts/bench_advice.py` follows them."""

from cnnlab.config.schema import TrainConfig
from cnnlab.evaluation.advice import data, settings
from cnnlab.evaluation.advice.commands import train_again
from cnnlab.evaluation.assessment import Evaluation
from cnnlab.runs.metrics import Advice, Metrics

_ROOM_FOR_A_BUDGET = 0.95
_LACK_OF_DATA = 0.04  # What twice the images would gain.
_STEADY_CURVE = 400  # With fewer images, chance can flatten a learning curve.


def advise(config: TrainConfig, evaluation: Evaluation, metrics: Metrics) -> list[Advice]:
    splits, held_out = evaluation.splits, evaluation.held_out
    if held_out is None or not metrics.history or metrics.history[-1].train_accuracy is None:
        return []
    accuracy = float(held_out.hits.mean()) if len(held_out) else None
    run = settings.Training(
        config, metrics, accuracy, len(held_out), data.share_if_many_wrong(metrics)
    )
    is_noisy = run.wrong_labels > 0
    schedule, model = settings.on_schedule(run), settings.on_model(run)
    underfit = [] if schedule else settings.on_underfitting(run)
    # A network that has not learnt is no judge of labels.
    is_judged = metrics.suspects["whole_set"] or not (schedule or underfit)
    labels = data.on_labels(config, metrics, splits) if is_judged else []
    faults = [*model, *schedule, *(labels if is_noisy else [])]
    if not (model or schedule):
        faults += data.on_large_validation(config, splits, accuracy or 1)
        faults += underfit + settings.on_overfitting(run)
    faults += data.on_leak(config, metrics, splits) + data.on_test_overlap(splits)
    faults += data.on_rare_classes(splits, held_out)
    faults = faults or data.on_chance(held_out)
    leads = not faults and data.gain_from_more(metrics) >= _LACK_OF_DATA
    amount = [] if is_noisy else data.on_amount(metrics, leads)  # Wrong labels bend the curve too.
    if not (faults or (leads and amount)):
        faults = [_all_is_well(run), *settings.on_longer_training(run)]
    gains = [] if is_noisy else [*labels, *_on_budget(run)]
    return [*faults, *amount, *gains, *data.on_unscored_classes(metrics)]


def _all_is_well(run: settings.Training) -> Advice:
    if run.held_out is None:
        finding = "Without validation images, it cannot be told whether the run is overfitting."
        return Advice(finding=finding, command=None)
    scores = (
        f"{run.held_out:.1%} on held-out images"
        if run.metrics.trained_on_features
        else run.scores()
    )
    whole = " with every tag right" if run.metrics.test.micro else ""
    finding = f"The run is healthy, at {scores}{whole}: no fault shows in its settings."
    curve = run.metrics.learning_curve
    is_steady = curve and (curve["images"][-1] >= _STEADY_CURVE or run.held_out > 0.96)
    if is_steady and not data.on_amount(run.metrics):
        finding += (
            " This model is about as good as its data allows, as twice as many such images would"
            " gain it less than 2 points."
        )
    return Advice(finding=finding, command=None)


def _on_budget(run: settings.Training) -> list[Advice]:
    config = run.config
    is_plain = config.is_closed_form and not (config.finetune or config.model["weights"])
    if not is_plain or run.metrics.budget or (run.held_out or 1) >= _ROOM_FOR_A_BUDGET:
        return []
    finding = "Five minutes with larger backbones usually win a few points from here."
    return [Advice(finding=finding, command=train_again(config, {"budget": "5m"}))]
