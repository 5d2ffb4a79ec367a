"""What other Lightning and Hydra projects call our settings."""

from cnnlab.config.setting import Node

SPELLINGS = {
    "trainer.max_epochs": "epochs",
    "data.batch_size": "batch_size",
    "model.lr": "lr",
    "optimizer.lr": "lr",
}
TYPED_SPELLINGS = SPELLINGS | {"hydra.run.dir": "run_dir", "hydra.sweep.dir": "run_dir"}


def in_our_spelling(plain: Node) -> Node:
    """A config in which each value that a file gave under such a name is our setting's."""
    plain = dict(plain)
    for theirs, ours in SPELLINGS.items():
        group, _, name = theirs.partition(".")
        if isinstance(plain.get(group), dict) and name in plain[group]:
            plain[group] = dict(plain[group])
            plain[ours] = plain[group].pop(name)
    return plain
