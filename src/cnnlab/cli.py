"""Picks the command, and turns what goes wrong into a message and an exit status."""

import argparse
import importlib
import io
import os
import sys
from pathlib import Path

from cnnlab.commands.usage import COMMANDS, Request, help_for, shipped_conf
from cnnlab.errors import UserError
from cnnlab.runs.signals import Interrupted, raise_on_signals


def main(argv: list[str] | None = None, conf: Path | None = None) -> None:
    raise_on_signals()
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # A name that the terminal cannot show must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        request = parse(sys.argv[1:] if argv is None else argv, conf or shipped_conf())
        importlib.import_module(f"cnnlab.commands.{request.command}").run(request)
    except BrokenPipeError:  # As in `cnnlab predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except Interrupted as stop:
        _exit("Interrupted.", stop, stop.exit_status)
    except UserError as error:
        _exit(f"Error: {error}", error, 1)
    except OSError as error:
        _exit(
            f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}",
            error,
            1,
        )


def parse(argv: list[str], conf: Path) -> Request:
    if not argv or argv[0] not in COMMANDS:
        summaries = "\n".join(f"  {name:10}{command.summary}" for name, command in COMMANDS.items())
        parser = _parser(
            "cnnlab",
            "Train CNN image classifiers.",
            f"commands:\n{summaries}\n\nEach has its own --help.",
        )
        parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
        parser.parse_args(argv[:1] or ["--help"])
    name = argv[0]
    parser = _parser(f"cnnlab {name}", COMMANDS[name].summary, help_for(name, conf))
    parser.add_argument("words", nargs="*", metavar="key=value")
    if "data" in COMMANDS[name].keys:
        parser.add_argument(
            "--config-dir", "-cd", help="a folder with your own groups, such as model/mine.yaml"
        )
    if name == "train":
        parser.add_argument(
            "--multirun", "-m", action="store_true", help="sweep over values given as key=a,b,c"
        )
        parser.add_argument("--cfg", choices=["job"], help="print the resolved config and stop")
    return Request(name, conf, **vars(parser.parse_intermixed_args(argv[1:])))


def _parser(name: str, description: str, epilog: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        name, None, description, epilog, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def _exit(message: str, cause: BaseException, status: int) -> None:
    print(message, *getattr(cause, "__notes__", []), sep="\n", file=sys.stderr)
    sys.exit(status)
