"""`cnnlab report`: the page and figures of a finished run that was trained without them."""

from dataclasses import replace

from cnnlab.commands import train
from cnnlab.commands.overrides import key_of
from cnnlab.commands.usage import COMMANDS, Request
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder


def run(request: Request) -> None:
    keys = [
        word for word in request.words if "=" in word and key_of(word) in COMMANDS["report"].keys
    ]
    if not (runs := [word for word in request.words if word not in keys]):
        raise UserError("Name the run: cnnlab report RUN")
    for folder in map(RunFolder.holding, runs):
        if folder.state != "finished":
            raise UserError(
                f"{folder.path} has not finished training. Continue it with cnnlab train"
                " resume=RUN."
            )
        # Resuming a finished run trains nothing, and writes its results again.
        words = [f"resume={folder.path}", "report=true", "trainer.devices=1", *keys]
        train.run(replace(request, command="train", words=words))
