import pytest


@pytest.fixture(params=["vllm", "sglang"])
def kind(request):
    return request.param
