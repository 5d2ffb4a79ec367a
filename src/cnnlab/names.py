"""The names that some keys take. They are kept apart from PyTorch, so a typo shows at once."""

from cnnlab.errors import check_choice

NAMES = {
    "trainer.accelerator": ["auto", "cpu", "gpu", "cuda", "mps"],
    "trainer.precision": ["auto", "32", "bf16", "16", "32-true", "bf16-mixed", "16-mixed"],
    "data.val_from": ["random", "end"],
    "data.twins": ["similar", "identical"],
}


def check_name(key: str, value: object) -> None:
    check_choice(key, str(value), NAMES[key])
