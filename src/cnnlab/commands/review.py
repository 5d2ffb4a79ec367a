"""`cnnlab review`: a local page on which to check a run's labels, and to label new photos."""

import os
import sys
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING

from cnnlab.config.files import check_input_files
from cnnlab.config.overrides import key_of, to_word
from cnnlab.config.plain import from_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import ReviewConfig, TrainConfig
from cnnlab.console import console
from cnnlab.devices.process import starting_up
from cnnlab.errors import UserError, listing
from cnnlab.runs.folder import RunFolder
from cnnlab.training.plan import resumed_config
from cnnlab.web.review.retraining import Commands, spelled
from cnnlab.web.server import LOOPBACK, listen, serve

if TYPE_CHECKING:
    from cnnlab.web.review.session import Session

_OWN_KEYS = {"input", "port"}


def run(request: Request) -> None:
    own = from_plain(ReviewConfig, {key: request.value(key) for key in request.keys & _OWN_KEYS})
    request = request.with_only(o for o in request.overrides if key_of(o) not in _OWN_KEYS)
    folder, config = _open_run(request)
    if own.input and not Path(own.input).exists():
        raise UserError(f"input: {own.input} does not exist.")
    with listen(LOOPBACK, own.port) as listener:
        with starting_up():
            from cnnlab.web.review.app import review_app
            from cnnlab.web.review.session import Session

            commands = Commands(folder, list(map(to_word, request.overrides)))
            session = Session(commands, config, Path(own.input) if own.input else None)
        show = _open_browser if sys.stdout.isatty() else None
        serve(review_app(session), listener, f"Reviewing {folder.path}", show)
    _sum_up(session)
    if session.is_busy:  # A thread that is inside PyTorch when Python exits aborts the process.
        os._exit(0)


def _open_run(request: Request) -> tuple[RunFolder, TrainConfig]:
    if len(request.paths) != 1:
        raise UserError("Name one run: cnnlab review RUN. New photos are given as input=FOLDER.")
    folder = RunFolder.holding(request.paths[0])
    config = resumed_config(folder, request)
    if folder.state != "finished":
        raise UserError(
            f"{folder.path} has not finished training. Continue it with cnnlab train resume=RUN."
        )
    if not (folder.path / "split.csv").exists():
        raise UserError(
            f"{folder.path} has no split.csv, so it has no photos to review. A review needs a run"
            " of cnnlab train data=photos."
        )
    try:
        check_input_files(config)
    except UserError as error:
        raise UserError(f"{error} If it has moved, give that key its new place.") from error
    return folder, config


def _open_browser(address: str) -> None:
    """On a thread, as the call waits for some browsers to close."""
    threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def _sum_up(session: Session) -> None:
    if (retraining := session.retraining) and retraining.state != "finished":
        retraining.stop()
        console.print(f"Training again and comparing did not finish: see {retraining.log}")
    elif retraining:
        console.print(f"Trained again in {retraining.folder}")
    if not (tally := session.tally()):
        return console.print("Nothing was decided.")
    counted = listing(f"{count:,} {outcome}" for outcome, count in tally.items())
    console.print(f"Photos: {counted}. The corrections are in {session.ledger.file}")
    if retraining and retraining.has_learnt(session.ledger.file):
        console.print(f"For another round: {retraining.next_round}")
    elif tally.keys() - {"kept"}:
        commands, new = session.commands, session.commands.free_folder()
        console.print(f"To train with them: {spelled(commands.train(session.ledger.file, new))}")
        console.print(f"Then, for old against new: {spelled(commands.compare(new))}")
