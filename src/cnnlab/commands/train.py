"""`cnnlab train`: a new run, a fine-tuned one, a resumed one or a sweep."""

import yaml

from cnnlab.commands.compare import compare
from cnnlab.config.compose import compose
from cnnlab.config.overrides import first_value
from cnnlab.config.plain import to_plain
from cnnlab.config.request import Request
from cnnlab.console import console
from cnnlab.devices.process import starting_up
from cnnlab.devices.signals import Interrupted
from cnnlab.errors import UserError, listing
from cnnlab.report.terminal import print_results
from cnnlab.runs.folder import RunFolder
from cnnlab.training.naming import sweep_folder
from cnnlab.training.plan import for_fine_tuning, training_config


def run(request: Request) -> None:
    if request.multirun:
        return _sweep(request)
    with starting_up():
        config = training_config(request)
        if request.cfg:
            return print(yaml.safe_dump(to_plain(config), sort_keys=False, allow_unicode=True))
        from cnnlab.training.run import Extras, train
    if added := [key for key in config.extra if key in request.keys]:
        console.print(
            f"Note: cnnlab has no setting {listing(added)}. Only your own config reads it."
        )
    print_results(RunFolder(train(config, Extras(started=request.started)).folder))


def _sweep(request: Request) -> None:
    for key in request.keys & {"resume", "config"}:
        if request.value(key):
            raise UserError(
                f"{key}= does not go with -m. To continue a sweep, run its command again."
            )
    with starting_up():
        request = for_fine_tuning(request)
        compose(request.with_only(map(first_value, request.overrides)))  # Shows a typo at once.
        from cnnlab.training.sweep import sweep
    home = sweep_folder(request)
    console.print(f"Sweeping in {home}")
    try:
        folders = sweep(request, home)
    except Interrupted as stop:
        stop.add_note("Run the same command again to continue the sweep.")
        raise
    compare(list(dict.fromkeys(folders)), home)
    if failed := sum(folder.state != "finished" for folder in folders):
        raise UserError(f"{failed} of {len(folders)} trials did not finish.")
