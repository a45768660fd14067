"""What can be proved about CUDA graphs without a GPU."""

import copy
import functools

import pytest
import torch
from helpers import assert_same, make_learner, make_trainer, random_batch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from deepmdp.agents.c51 import greedy_actions
from deepmdp.cli import SUITES
from deepmdp.objectives.presets import AGENTS
from deepmdp.runs.graphs import rehearse
from deepmdp.runs.hardware import Hardware

VARIANTS = [{"agent": agent} for agent in AGENTS] + [
    {"target": "online", "reward_loss": "absolute", "lipschitz_weight": 0.01},
    {"target": "ema", "transition_model": "dense1", "horizon": 2},
    {"standardise": False, "transition_model": "conv"},
    {"target": "detached", "transition_model": "dense2", "transition_loss": "energy"},
]


class Trace(TorchDispatchMode):
    """Records every operation with its shapes and constants."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        leaves = torch.utils._pytree.tree_leaves((arguments, keywords))
        if operation == torch.ops.aten.index.Tensor:  # Only a mask makes its shape depend on values.
            assert all(index is None or index.dtype == torch.int64 for index in arguments[1])
        else:
            assert not {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(operation.tags)
        self.operations.append((operation, [getattr(leaf, "shape", leaf) for leaf in leaves]))
        return operation(*arguments, **(keywords or {}))


def trace(function, *inputs):
    with Trace() as recorded:
        function(*inputs)
    return recorded.operations


@pytest.mark.parametrize("settings", VARIANTS, ids=lambda settings: "-".join(map(str, settings.values())))
def test_the_update_is_one_fixed_graph_that_reads_no_value_and_moves_no_state(settings):
    learner = make_learner(**settings)
    addresses = [tensor.data_ptr() for tensor in learner.state_dict().values()]
    batches = [random_batch(2, learner.objective.config.horizon, seed) for seed in range(2)]
    first = trace(learner.update, *batches[0])
    learner.copy_to_target()
    learner.meter.drain()
    learner.load_state_dict(learner.state_dict())
    assert trace(learner.update, *batches[1]) == first
    assert [tensor.data_ptr() for tensor in learner.state_dict().values()] == addresses
    assert all(tensor.isfinite().all() for tensor in learner.meter.buffers())


@pytest.mark.parametrize(
    ("suite", "agent"), [(suite, agent) for suite in ("mujoco", "minigrid") for agent in SUITES[suite].config.presets]
)
def test_so_are_the_updates_of_the_other_agents(suite, agent, tmp_path):
    trainer, traces = make_trainer(suite, tmp_path, Hardware(dtype=torch.bfloat16), agent=agent), []
    trainer._update = lambda *batch: traces.append(trace(trainer.learner.update, *batch))
    while len(traces) < 2:
        trainer.advance()
    assert traces[0] == traces[1]
    assert all(tensor.isfinite().all() for tensor in trainer.learner.state_dict().values())


def test_the_trace_notices_a_read():
    with pytest.raises(AssertionError):
        trace(lambda values: values.sum().item(), torch.ones(2))


def test_the_losses_and_the_action_choice_run_on_tensors_that_hold_no_values():
    learner, batch = make_learner(), random_batch()
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake = [mode.from_tensor(part) for part in batch]
        assert learner.losses(*fake)["transition"].shape == (3,)
        assert greedy_actions(learner.online, learner.hardware, fake[0][0]).shape == (3,)


def test_warming_up_for_capture_does_not_train():
    learner = make_learner(target="ema")
    before = copy.deepcopy(learner.state_dict())
    rehearse(functools.partial(learner.update, *random_batch()), learner)
    assert learner.online.output.weight.grad.any()
    assert_same(learner.state_dict(), before)
