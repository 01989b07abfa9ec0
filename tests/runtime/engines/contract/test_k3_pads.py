"""Kimi K3's pads against vLLM's own function, which runs in vLLM's environment."""

import json
import random
import subprocess

import pytest

from tests.runtime.engines.contract.processes import INSTALLED
from tests.support.seeing import K3_LIMITS
from turnrail.formats.kimi_k3_images import PatchLimits

pytestmark = pytest.mark.engines

ASK_VLLM = """
import json, sys
from vllm.models.kimi_k3.common.mm_preprocess import navit_resize_image
cases = json.load(sys.stdin)
print(json.dumps([navit_resize_image(*size, **limits)["num_tokens"] for size, limits in cases]))
"""


def test_pads_equal_vllms_over_a_range_of_sizes():
    rng = random.Random(0)
    edges = [1, 13, 14, 15, 27, 28, 29, 3583, 3584, 3585, 7167, 7168, 7169]
    sizes = [(width, height) for width in edges for height in edges]
    sizes += [(int(2 ** rng.uniform(0, 14.5)), int(2 ** rng.uniform(0, 14.5))) for _ in range(5000)]
    variants = [{}, {"in_patch_limit": 4096, "patch_limit_on_one_side": 128}, {"fixed_output_tokens": 256}]
    cases = [(size, K3_LIMITS | variant) for variant in variants for size in sizes]
    command = [INSTALLED / "vllm" / "bin" / "python", "-c", ASK_VLLM]
    asked = subprocess.run(command, input=json.dumps(cases), capture_output=True, text=True)
    assert asked.returncode == 0, asked.stderr
    theirs = json.loads(asked.stdout.splitlines()[-1])
    assert [PatchLimits(**limits).pads(*size) for size, limits in cases] == theirs
