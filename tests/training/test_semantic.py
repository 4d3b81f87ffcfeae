"""SigLIP as a judge of shapes, on a narrow network with random weights in the published layout."""

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from transformers import SiglipConfig, SiglipModel

from bfrffusion.data.stream import Batch
from bfrffusion.errors import ModelError
from bfrffusion.training import semantic
from bfrffusion.training.compact import CompactObjective
from bfrffusion.training.presets import load_recipe

SIZES = {"hidden_size": 24, "intermediate_size": 32}


@pytest.fixture
def published(tmp_path, monkeypatch):
    monkeypatch.setattr(semantic, "_SIZES", SIZES)
    torch.manual_seed(0)
    text = SIZES | {"num_hidden_layers": 1, "vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
    whole = SiglipModel(SiglipConfig(text_config=text, vision_config=SIZES)).eval()
    save_file(whole.state_dict(), file := tmp_path / "siglip.safetensors")
    return whole.vision_model, file


def test_its_features_are_those_of_the_whole_network(published):
    network, file = published
    pictures = torch.rand(2, 3, 224, 224)
    states = network(2 * pictures - 1, output_hidden_states=True).hidden_states
    for done, ours in zip((2, 5, 8), semantic.Semantic(file).features(pictures), strict=True):
        theirs = F.normalize(network.encoder.layers[done - 1].layer_norm2(states[done]), dim=2)
        torch.testing.assert_close(ours.flatten(2).mT, theirs)


def test_its_gradient_leads_to_the_clean_picture(published):
    judge, clean = semantic.Semantic(published[1]), torch.rand(1, 3, 224, 224)
    truths, made = judge.features(clean), clean.lerp(torch.rand_like(clean), 0.3).requires_grad_()
    before = judge.distance(judge.features(made), truths)
    (gradient,) = torch.autograd.grad(before, made)
    after = judge.distance(judge.features(made - 1e-3 * gradient / gradient.std()), truths)
    assert judge.distance(truths, truths) == 0 < after < 0.95 * before


def test_another_network_is_refused(vgg):
    with pytest.raises(ModelError, match="is not siglip"):
        semantic.Semantic(vgg)


def test_it_trains_the_model_and_its_own_discriminators(published, vgg):
    small = ["model.side=64", "model.widths=[8, 8, 8]", "patch=32"]
    small += [f"vgg={vgg}", f"siglip={published[1]}", "pixel_weight=0", "lpips_weight=0"]
    objective = CompactObjective(load_recipe("compact", [*small, "semantic_weight=1"]))
    objective(Batch(*torch.rand(2, 1, 3, 64, 64), [0]), 1)["loss"].backward()
    assert objective.model.head.weight.grad.any()
    for view in "head", "features":
        assert all(head.first.weight.grad.any() for head in objective.discriminators[view])
