import pytest
from torch import hub

from bfrffusion.downloads import BundledFile
from bfrffusion.files import sha256_of
from bfrffusion.models.loading import load_any_model
from bfrffusion.models.registry import REGISTRY

BUNDLED = [network for network in REGISTRY.values() if isinstance(network.source, BundledFile)]


@pytest.mark.parametrize("network", BUNDLED, ids=lambda network: network.name)
def test_a_bundled_network_has_its_hash_and_loads_by_name(network):
    assert sha256_of(network.locate()) == network.source.sha256
    assert type(load_any_model(network.name)) is network.resolve()


def test_every_builder_exists():
    for network in REGISTRY.values():
        for name in filter(None, [network.builder, network.converter]):
            assert callable(network.resolve(name))


def test_models_says_what_is_on_this_machine(cli, tmp_path, monkeypatch):
    def lines():
        return {line.split()[0]: line for line in cli("models").out.splitlines() if line.strip()}

    monkeypatch.setattr(hub, "get_dir", lambda: str(tmp_path))
    before = lines()
    assert before.keys() >= REGISTRY.keys()
    assert "non-commercial" in before["compact"]
    assert before["compact"].split()[-3:] == ["yes,", "bundled", "10"]
    assert "no; downloads" in before["arcface"]
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/arcface_resnet18.pth").write_bytes(bytes(3 * 10**6))
    assert lines()["arcface"].split()[-2:] == ["yes", "3"]
