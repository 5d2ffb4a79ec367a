"""Whether this PyTorch can compute on the machine's NVIDIA cards, and if not, why."""

import shutil
import warnings
from collections.abc import Sequence

import torch

_OTHER_BUILD = "as pytorch.org/get-started shows"


def why_unusable(cards: Sequence[int]) -> str | None:
    """For cards that are there but would fail. It takes no memory on any of them."""
    if not torch.backends.cuda.is_built():
        if not shutil.which("nvidia-smi"):
            return None
        return f"This PyTorch was built without CUDA. Install a build with it, {_OTHER_BUILD}."
    # Once Lightning is imported, `is_available` too only counts cards, and tries no driver.
    present = torch.cuda.device_count()
    if not present:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # They say what is returned here.
            torch.cuda.init()
    except RuntimeError as error:
        cause = str(error).strip().split(". ")[0].rstrip(".")
        return (
            f"CUDA {torch.version.cuda}, which this PyTorch was built for, does not start: {cause}."
            f" Update the driver, or install a build for an older CUDA, {_OTHER_BUILD}."
        )
    if torch.version.hip:  # AMD's architectures have other names.
        return None
    return next(filter(None, (_lacks_kernels(card) for card in cards if card < present)), None)


def _lacks_kernels(card: int) -> str | None:
    """PyTorch only warns of this, and fails at the first operator."""
    capability = torch.cuda.get_device_capability(card)
    built = list(map(_architecture, torch.cuda.get_arch_list()))
    # Machine code runs on later cards of its generation, and PTX on all later cards.
    if any(code <= capability and (is_ptx or code[0] == capability[0]) for code, is_ptx in built):
        return None
    is_old = all(capability < code for code, _ in built)
    return (
        f"This PyTorch has no kernels for GPU {card}, {torch.cuda.get_device_name(card)}, of"
        f" compute capability {capability[0]}.{capability[1]}. Install its build for"
        f" {'CUDA 12.6' if is_old and capability >= (5, 0) else 'this card'}, {_OTHER_BUILD}."
    )


def _architecture(name: str) -> tuple[tuple[int, int], bool]:
    """The capability in a name such as sm_90a or compute_120, and whether it is PTX."""
    kind, number = name.split("_")[:2]
    return divmod(int(number.rstrip("af")), 10), kind == "compute"
