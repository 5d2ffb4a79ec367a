"""How strongly a model that did not train on an image disputes its label."""

from torch import Tensor


def dispute(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest other class, and a score that passes 0.5 where it beats the label."""
    probabilities = logits.softmax(1)
    own = probabilities.gather(1, labels[:, None])[:, 0]
    rival, suggested = probabilities.scatter(1, labels[:, None], -1).max(1)
    return suggested, (1 + rival - own) / 2
