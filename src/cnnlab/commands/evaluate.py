"""`cnnlab evaluate`: a checkpoint's score and report, on its own test set or on other data."""

import time
from dataclasses import replace
from pathlib import Path

from cnnlab.commands import wiring
from cnnlab.commands.config import Config, amend, compose, forget_old_labels
from cnnlab.commands.overrides import key_of, typed_keys
from cnnlab.commands.typos import refuse_typos
from cnnlab.commands.usage import Request
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder


def run(request: Request) -> None:
    typed = typed_keys(request)
    # Without data=, keys such as data.path apply to the checkpoint's own data.
    for_stored = [w for w in request.words if key_of(w).startswith("data.") and "data" not in typed]
    config = compose(
        replace(request, words=[word for word in request.words if word not in for_stored])
    )
    refuse_typos(config)
    first = wiring.open_checkpoints(config)[0]
    config["model"] = {"network": first.blueprint["network"], **first.blueprint["options"]}
    config["choices"]["model"] = first.blueprint["network"]
    config["own_test_set"] = "data" not in typed and not for_stored
    if "data" not in typed:
        if "config" not in first.record:
            raise UserError(f"{first.path} does not record its data. Name it with data=.")
        stored = amend(first.record["config"], replace(request, words=for_stored))
        wiring.refuse_foreign_code({"data": stored["data"]}, config["trust"], first.path)
        config["data"], config["choices"]["data"] = stored["data"], stored["choices"]["data"]
        forget_old_labels(config["data"], typed)
        config["data_dir"] = config["data_dir"] or stored["data_dir"]
    wiring.launch(_work, config, ["evaluate", str(config["choices"]["data"])], request.started)


def _work(config: Config, started: float) -> None:
    checkpoints = wiring.open_checkpoints(config)
    from cnnlab.report.terminal import print_data
    from cnnlab.runs.assessment import Exam, assess, describe_data, write_split
    from cnnlab.runs.predictor import open_ensemble
    from cnnlab.runs.scoring import answer
    from cnnlab.runs.unseen import exam_set

    folder, hardware = RunFolder(Path(config["run_dir"])), wiring.hardware_for(config)
    ensemble = open_ensemble(checkpoints, config["trust"], config["tta"])
    data = wiring.build_data(config, **wiring.data_settings(checkpoints))
    splits = exam_set(data, ensemble.classes, config["own_test_set"])
    listed = splits if splits.lists_overlap else splits.without_overlap()
    print_data(describe_data(listed))
    about = {"trained_on_corruptions": any(c.record.get("corrupted") for c in checkpoints)}
    exam = Exam(ensemble, splits, answer(ensemble, splits.test, hardware), about_training=about)
    if hardware.is_leader:
        write_split(listed, folder)
    assess(exam, config, folder, hardware, lambda: time.perf_counter() - started)
