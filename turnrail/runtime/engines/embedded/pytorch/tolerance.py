"""Telling rounding from a real difference, when a model is tried at load."""

import numpy as np
import torch

from turnrail.runtime.engines.embedded.network import Logits

# The error that rounding may cause, as a share of the logits' spread.
_TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.1}


def agree(logits: Logits, expected: Logits, dtype: torch.dtype) -> bool:
    # Some models rule a token out with a huge or infinite logit, which would swamp the spread.
    usual = np.abs(expected) < 1e4
    return bool(np.std((logits - expected)[usual]) <= _TOLERANCES[dtype] * np.std(expected[usual]))
