"""fp16 with a scaled loss, as on a Turing GPU."""

import pytest
import torch
from lightning.pytorch import Callback

import cnnlab

SMALL = ["model=speednet", "model.width=[8]", "epochs=2", "report=false", "trainer=cpu"]


class Watch(Callback):
    """Notes each step's precision and gradient, and makes the third step overflow."""

    def __init__(self):
        self.dtypes, self.norms, self.scales, self.moved = set(), [], [], []

    def on_train_start(self, trainer, module):
        conv = module.network.group1.conv1
        conv.register_forward_hook(lambda layer, inputs, output: self.dtypes.add(output.dtype))
        conv.weight.register_hook(lambda grad: grad / 0 if len(self.moved) == 2 else grad)
        trainer.optimizers[0].register_step_pre_hook(lambda *_: self._note_gradient(module))

    def _note_gradient(self, module):
        self.norms.append(torch.nn.utils.get_total_norm([w.grad for w in module.parameters()]))

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.before = module.network.group1.conv1.weight.detach().clone()

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.moved.append(not torch.equal(self.before, module.network.group1.conv1.weight))
        self.scales.append(trainer.scaler.get_scale() if trainer.scaler else 1)


@pytest.mark.parametrize("recipe", ["muon", "adamw"])
def test_gradients_are_unscaled_then_clipped_and_an_overflow_is_skipped(recipe):
    watch = Watch()
    words = [f"recipe={recipe}", "trainer.precision=16", "++trainer.gradient_clip_val=0.05"]
    run = cnnlab.train(*SMALL, *words, callbacks=watch)
    assert watch.dtypes == {torch.float16} and run.metrics["hardware"]["precision"] == "16-mixed"
    assert not watch.moved[2] and watch.scales[2] == watch.scales[1] / 2 and all(watch.moved[-9:])
    # Clipped before it was unscaled, a gradient would be thousands of times smaller.
    assert max(watch.norms) == pytest.approx(0.05, rel=1e-3)
    first, last = run.metrics["history"]
    assert last["train_loss"] < first["train_loss"]

    resumed = Watch()
    cnnlab.train(resume=run.folder, epochs=3, callbacks=resumed)
    assert resumed.scales[0] == watch.scales[-1]
