"""Picks the command, and turns what goes wrong into a message and an exit status."""

import argparse
import importlib
import io
import os
import re
import sys
import time
import traceback
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from cnnlab.commands.usage import COMMANDS, help_for, help_for_group, keys_of
from cnnlab.config.keys import keys_of_kind
from cnnlab.config.plain import from_plain
from cnnlab.config.quick import quick_config
from cnnlab.config.schema import CONFIGS, Config
from cnnlab.config.shipped import shipped_conf
from cnnlab.devices.process import quiet_decoders
from cnnlab.devices.signals import Interrupted, raising_on_signals
from cnnlab.errors import UserError

if TYPE_CHECKING:
    from cnnlab.config.request import Request


def main(argv: list[str] | None = None, conf: Path | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name must not end a run.
    try:
        with raising_on_signals(), quiet_decoders():
            asked = parse(sys.argv[1:] if argv is None else argv, conf or shipped_conf())
            importlib.import_module(f"cnnlab.commands.{asked.command}").run(asked)
    except BrokenPipeError:  # As in `cnnlab predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except Interrupted as stop:
        _exit("Interrupted.", stop, stop.exit_status)
    except UserError as error:
        _exit(f"Error: {error}", error, 1)
    except ModuleNotFoundError as error:
        if find_spec("torch"):
            raise
        _exit(
            f"Error: This needs {error.name}. Without PyTorch, cnnlab only predicts, inspects and"
            " serves with an ONNX file. For the rest, install it without --no-deps.",
            error,
            1,
        )
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        _exit(f"Error: {error.strerror or error}{where}", error, 1)


def parse(argv: list[str], conf: Path) -> Request | Config:
    started, name = time.perf_counter(), _command_in(argv)
    keys = keys_of(name)
    if len(argv) == 3 and argv[1] in ("--help", "-h") and argv[2] in keys_of_kind("group"):
        print(help_for_group(argv[2]))
        sys.exit(0)
    parser = _parser(f"cnnlab {name}", COMMANDS[name].summary, help_for(name, conf))
    parser.add_argument("words", nargs="*", metavar="key=value")
    if "data" in keys:
        parser.add_argument(
            "--config-dir", "-cd", help="a folder with your own groups, such as model/mine.yaml"
        )
    if name == "train":
        parser.add_argument(
            "--multirun", "-m", action="store_true", help="sweep over values given as key=a,b,c"
        )
        parser.add_argument("--cfg", choices=["job"], help="print the resolved config and stop")
    if name == "tune":
        parser.set_defaults(multirun=True)  # Its keys take several values.
    options = vars(parser.parse_intermixed_args(argv[1:]))
    words, paths = options.pop("words"), []
    if COMMANDS[name].is_composed and (config := quick_config(CONFIGS[name], words)):
        return config

    from cnnlab.config.compose import compose  # Help need not wait for Hydra.
    from cnnlab.config.overrides import from_word
    from cnnlab.config.request import Request

    if COMMANDS[name].own_keys:
        is_setting = re.compile(rf"\+*({'|'.join(keys)})(\.\w+)?=").match
        paths = [word for word in words if not is_setting(word)]
    overrides = [from_word(w, options.get("multirun", False)) for w in words if w not in paths]
    request = Request(name, overrides, paths, conf, started=started, **options).checked(keys)
    return from_plain(CONFIGS[name], compose(request)) if COMMANDS[name].is_composed else request


def _command_in(argv: list[str]) -> str:
    """Without one, this prints the help or an error, and exits."""
    summaries = "\n".join(f"  {name:10}{command.summary}" for name, command in COMMANDS.items())
    epilog = f"commands:\n{summaries}\n\nEach has its own --help."
    parser = _parser("cnnlab", "Train CNN image classifiers.", epilog)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    return parser.parse_args(argv[:1] or ["--help"]).command


def _parser(name: str, description: str, epilog: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        name, None, description, epilog, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def _exit(message: str, cause: BaseException, status: int) -> NoReturn:
    if os.environ.get("HYDRA_FULL_ERROR") == "1":
        traceback.print_exception(cause)
    print(message, *getattr(cause, "__notes__", []), sep="\n", file=sys.stderr)
    sys.exit(status)
