import pytest
import torch

from bfrffusion import devices
from bfrffusion.errors import UsageError


@pytest.fixture
def unusable_card(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nSearch for...")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    devices._cuda_fault.cache_clear()
    yield
    devices._cuda_fault.cache_clear()


@pytest.mark.usefixtures("unusable_card")
def test_a_card_that_torch_cannot_use_leaves_the_work_to_the_cpu(caplog):
    assert [devices.choose_device().type for _ in range(2)] == ["cpu", "cpu"]
    (notice,) = caplog.messages
    assert "(CUDA error: no kernel image is available), so the CPU" in notice
    with pytest.raises(UsageError, match=r"no kernel image.*--device cpu"):
        devices.choose_device("cuda")
