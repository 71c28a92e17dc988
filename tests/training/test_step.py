"""The loop's own work in a step: no host synchronization, static shapes, and the EMA."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from toy_regression import RandomImageDataset, RegressionModule, create_config, flatten_weights

from scenewright.storage.tensors import pad_to_length
from scenewright.training import history, trainer
from scenewright.training.step import StepRunner


class HostReadCounter(TorchDispatchMode):
    read_count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.read_count += torch.Tag.data_dependent_output in operator.tags
        return operator(*args, **kwargs or {})


def test_steps_that_do_not_log_read_no_tensor_on_the_host(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "LOG_INTERVALS", (5,))
    counter, module, counts = HostReadCounter(), RegressionModule(), []
    to_list = torch.Tensor.tolist

    def count_to_list(tensor):
        counter.read_count += 1
        return to_list(tensor)

    monkeypatch.setattr(torch.Tensor, "tolist", count_to_list)
    module.register_forward_pre_hook(lambda *_: counts.append(counter.read_count))
    config = create_config(steps=8, lr_decay_fraction=0, muon_lr_scale=1, weight_decay=0.1)
    options = trainer.TrainerOptions(0, tmp_path / "checkpoint", checkpoint_seconds=3600)
    with counter:
        trainer.fit(module, RandomImageDataset(), config, options)
    assert torch.tensor(counts).diff().tolist()[:6] == [0, 0, 0, 0, 1, 0]


class VariableHeightDataset(RandomImageDataset):
    def pad_batch(self, batch):
        return pad_to_length(batch, 4, dim=2)


@pytest.mark.parametrize(("is_compiled", "expected_heights"), [(False, [2, 3]), (True, [4, 4])])
def test_batches_are_padded_on_a_cpu_only_for_a_compiler(is_compiled, expected_heights):
    module, dataset, heights = RegressionModule(), VariableHeightDataset(), []
    module.register_forward_pre_hook(lambda _, inputs: heights.append(inputs[0].shape[2]))
    compiler = (lambda forward: forward) if is_compiled else None
    runner = StepRunner(module, create_config(), dataset, compiler=compiler)
    for height in 2, 3:
        runner.run_step(dataset.inputs[:4, :, :height])
    assert heights == expected_heights


def test_ema_follows_its_warmed_up_decay():
    module, batch = RegressionModule(), RandomImageDataset().inputs
    runner = StepRunner(module, create_config(ema_decay=0.2))
    expected = 0
    for decay in 0, 0.1, 2 / 11, 0.2:
        runner.run_step(batch)
        module.model[1].num_batches_tracked.zero_()  # Integers have no average.
        expected = decay * expected + (1 - decay) * flatten_weights(module.model)
    torch.testing.assert_close(flatten_weights(runner.state.ema_model), expected)
