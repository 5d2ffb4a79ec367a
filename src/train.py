"""`python -m src.train ...` is `cnnlab train ...` on this checkout's conf/."""

import sys
from pathlib import Path

from cnnlab.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]], conf=Path(__file__).resolve().parents[1] / "conf")
