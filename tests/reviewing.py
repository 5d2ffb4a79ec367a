"""Ways to review a run: in this process, or through the command's server."""

import re
import shlex
import time
from contextlib import contextmanager
from pathlib import Path

from making import cli, rows, start

from cnnlab.cli import parse
from cnnlab.config.shipped import shipped_conf
from cnnlab.runs.folder import RunFolder
from cnnlab.training.plan import resumed_config
from cnnlab.web.review.retraining import Commands
from cnnlab.web.review.session import Session
from cnnlab.web.review.views import describe_session


def open_review(run, *words, inbox=None):
    folder = RunFolder.holding(run)
    config = resumed_config(folder, parse(["review", *words], shipped_conf()))
    session = Session(Commands(folder, list(words)), config, inbox and Path(inbox).absolute())
    while session.is_busy:
        time.sleep(0.01)
    return session


def decide(session, labels):
    """By name. An empty label excludes the photo."""
    numbers = session.catalogue.numbers
    session.decide([(numbers[n], "label" if to else "exclude", to) for n, to in labels.items()])


def listed(session, queue):
    return [session.row_of(entry.photo).image for entry in session.queues()[queue].entries]


def train_again(session):
    """By the command that the page shows."""
    words = shlex.split(describe_session(session)["command"])
    cli(*words[1:])
    return Path(words[-1].removeprefix("run_dir="))


def split_of(run):
    return {row["image"]: (row["label"], row["split"]) for row in rows(Path(run, "split.csv"))}


@contextmanager
def serving(*words):
    with start("review", *words) as process:
        try:
            line = process.stdout.readline()
            assert "http://127.0.0.1:" in line, line + process.stdout.read()
            yield re.search(r"http://\S+", line)[0], process
        finally:
            process.terminate()
