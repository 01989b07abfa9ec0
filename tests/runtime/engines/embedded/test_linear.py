"""Packing the linear layers of a model that transformers runs."""

import pytest
import torch
from torch import nn
from transformers import AutoModelForCausalLM

from tests.runtime.engines.embedded.rig import tiny_of
from tests.runtime.engines.embedded.shrinking import shrunk
from turnrail.runtime.engines.embedded.pytorch.linear import (
    PackedLinear,
    can_pack,
    matrices_left_in,
    pack_layers,
)

pytestmark = pytest.mark.skipif(not can_pack(), reason="this CPU cannot pack weights")


def test_only_the_matrices_load_in_the_checkpoints_type():
    folder = tiny_of(shrunk("gemma", hidden_size=48)).files
    with matrices_left_in(torch.bfloat16):
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    narrow = {name for name, tensor in model.named_parameters() if tensor.dtype == torch.bfloat16}
    assert narrow == {name for name, _ in model.named_parameters() if "_proj" in name}
    assert model.model.embed_tokens.embed_scale.item() == pytest.approx(48**0.5, rel=1e-6)


def test_a_packed_layer_still_has_its_weight():
    model = nn.Sequential(nn.Linear(48, 20).bfloat16().float()).requires_grad_(False)
    [layer], rows = model, torch.ones(1, 3, 48)
    pack_layers(model)
    assert isinstance(model[0], PackedLinear)
    torch.testing.assert_close(model[0].weight, layer.weight, atol=3e-8, rtol=0)
    torch.testing.assert_close(model(rows), layer(rows))
    assert model(rows[:, :0]).shape == (1, 0, 20)


@pytest.mark.parametrize("value", [2.0**-30, 2.0**20])
def test_a_matrix_that_float16_cannot_hold_runs_in_float32(value):
    model = nn.Sequential(nn.Linear(4, 1, bias=False, dtype=torch.bfloat16)).requires_grad_(False)
    model[0].weight.fill_(value)
    pack_layers(model)
    assert model(torch.ones(1, 4)).item() == 4 * value
