"""The networks, their tuned copies, and the training loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from advlib import Workspace, fit
from advlib.hardware import tuned_copy
from advlib.nets import NETWORKS, FourViews, WhitenPatches
from advlib.training import FailedFit, Training, augmented, learning_rates


def test_the_papers_networks_have_their_published_sizes():
    with torch.device("meta"):
        wide, convnet = NETWORKS["wrn-28-10"]((3, 32, 32), 10), NETWORKS["convnet"]((1, 28, 28), 10)
        theirs = NETWORKS["wrn-28-10-kumano"]((3, 32, 32), 10)
    assert round(sum(p.numel() for p in wide.parameters()) / 1e6, 1) == 36.5
    assert sum(p.numel() for p in theirs.parameters()) == 36_489_290
    assert [m.p for m in wide.modules() if isinstance(m, nn.Dropout)] == [0.3] * 12
    with FlopCounterMode(display=False) as counter:
        convnet(torch.empty(1, 1, 28, 28, device="meta"))
    assert round(counter.get_total_flops() / 1e6) == 184


@pytest.mark.parametrize("arch", NETWORKS)
def test_a_tuned_copy_computes_the_same_function(arch):
    torch.manual_seed(0)
    model, x = NETWORKS[arch]((3, 13, 11), 7), torch.rand(4, 3, 13, 11)
    for layer in model.modules():
        if hasattr(layer, "fit"):
            layer.fit(x)
    with torch.no_grad():
        model(x)  # moves the batch norms' statistics off their defaults
        tuned = tuned_copy(model, torch.float32)
        assert model.training and all(p.requires_grad for p in model.parameters())
        assert tuned(x).shape == (4, 7)
        torch.testing.assert_close(tuned(x), model.eval()(x), atol=1e-4, rtol=1e-4)


def test_a_tuned_copy_is_folded_frozen_and_channels_last():
    tuned = tuned_copy(NETWORKS["resnet"]((3, 8, 8), 2), torch.bfloat16)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in tuned.modules())
    assert all(p.dtype == torch.bfloat16 and not p.requires_grad for p in tuned.parameters())
    kernels = [p for p in tuned.parameters() if p.ndim == 4]
    assert all(kernel.is_contiguous(memory_format=torch.channels_last) for kernel in kernels)


def test_another_optimiser_brings_its_own_usual_rate():
    assert replace(Training(), optimiser="adamw") == Training(
        lr=2e-3, weight_decay=0.01, optimiser="adamw"
    )
    assert replace(Training(lr=0.05), optimiser="adamw").lr == 0.05 == Training().lr


def test_muting_turns_down_the_faint_axes_of_a_network_that_is_not_training():
    torch.manual_seed(0)
    images = torch.rand(200, 2, 10, 10).cumsum(3) / 100
    plain, muted, restored = (WhitenPatches(2, 0.01, mute) for mute in (0, 1e-4, 1e-4))
    plain.fit(images)
    muted.fit(images)
    assert torch.equal(muted(images), plain.eval()(images))
    restored.load_state_dict(muted.state_dict())
    patches = F.unfold(images, 4, stride=2).transpose(0, 1).flatten(1).double()
    variances = torch.linalg.eigvalsh(patches.cov(correction=0)).float()
    gains = restored.eval()(images).std(dim=(0, 2, 3)) / plain(images).std(dim=(0, 2, 3))
    torch.testing.assert_close(gains, variances / (variances + 1e-4))
    assert gains[0] < 0.1 and gains[-1] > 0.9


def test_an_ensembles_members_learn_from_their_own_images_and_answer_together():
    torch.manual_seed(0)
    model, x = NETWORKS["patchnet-pair"]((1, 12, 12), 3), torch.rand(9, 1, 12, 12)
    first, second = model
    logits = model(x)
    assert torch.equal(logits[:5], first(x[:5])) and torch.equal(logits[5:], second(x[5:]))
    model.eval()
    torch.testing.assert_close(model(x), (first(x) + 3 * second(x)) / 4)


def test_four_views_are_averaged_outside_training():
    model, dot = FourViews(nn.Identity()), torch.zeros(1, 1, 7, 7)
    dot[..., 3, 2] = 1
    assert torch.equal(model(dot), dot)
    seen = model.eval()(dot)[0, 0]
    assert seen.nonzero().tolist() == [[2, 5], [3, 2], [3, 4], [4, 3]] and seen.sum() == 1


def test_whitened_patches_have_the_covariance_that_the_ridge_leaves():
    torch.manual_seed(0)
    images, layer = torch.rand(200, 2, 10, 10).cumsum(3) / 10, WhitenPatches(2, ridge=0.01)
    layer.fit(images)
    corners = [(top, left) for top in range(0, 7, 2) for left in range(0, 7, 2)]
    patches = torch.cat([images[..., a : a + 4, b : b + 4].flatten(1) for a, b in corners])
    variances = torch.linalg.eigvalsh(patches.T.double().cov(correction=0)).float()
    expected, outputs = variances / (variances + 0.01), layer(images).transpose(0, 1).flatten(1)
    assert outputs.mean(dim=1).abs().max() < 1e-4
    torch.testing.assert_close(
        outputs.cov(correction=0), (expected / expected.mean()).diag(), atol=1e-4, rtol=0
    )


def test_one_epoch_of_one_batch_is_a_nesterov_step(device):
    torch.manual_seed(0)
    model, x, y = (
        nn.Linear(5, 3, bias=False).to(device),
        torch.rand(8, 5).to(device),
        torch.arange(8).to(device) % 3,
    )
    (gradient,) = torch.autograd.grad(F.cross_entropy(model(x), y), model.weight)
    expected = model.weight - 0.1 * 1.9 * (gradient + 0.3 * model.weight)
    step = Training(1, 0.1, 0.3, schedule="plateau")
    trained = fit(model, x, y, step, keep="all", workspace=Workspace(device=device))
    torch.testing.assert_close(trained.model.weight, expected)


def test_noise_is_fresh_in_each_epoch_and_has_its_deviation(device):
    seen = []

    def loss(model, x, y):
        seen.append((x - (2 * y[:, None] - 1)).flatten().cpu())
        return F.cross_entropy(model(x), y)

    y = torch.arange(100) % 2
    x = (2.0 * y[:, None] - 1).repeat(1, 50)
    network, here = nn.Linear(50, 2), Workspace(device=device)
    fit(network, x, y, Training(2, 0.1, noise=0.1), loss=loss, workspace=here)
    first, second = seen
    # 5,000 draws fix a deviation to 1%, and a correlation to 0.014.
    assert first.std() == pytest.approx(0.1, rel=0.05) and (x.abs() == 1).all()
    assert abs(torch.cosine_similarity(first, second, dim=0)) < 0.07


@pytest.mark.filterwarnings("ignore:.* collapsed")  # it is hardly trained
def test_mixed_precision_whitens_in_float32_and_keeps_float32_weights(device):
    torch.manual_seed(0)
    model, y = NETWORKS["patchnet"]((3, 4, 4), 3).to(device), torch.arange(12).to(device) % 3
    x = F.one_hot(y)[..., None, None] / 2 + torch.rand(12, 3, 4, 4).to(device) / 2
    seen = []
    for layer in model[:2]:
        layer.register_forward_hook(lambda m, _, z: seen.extend([z.dtype] * m.training))
    trained = fit(model, x, y, Training(6, autocast="bfloat16"), workspace=Workspace(device=device))
    assert seen == [torch.float32, torch.bfloat16] * 6
    assert {p.dtype for p in trained.model.parameters()} == {torch.float32}
    assert trained.losses[-1] < trained.losses[0] / 2


def test_each_epoch_shows_every_sample_in_a_new_order():
    model, seen = nn.Linear(1, 2), []
    model.register_forward_pre_hook(
        lambda layer, x: seen.extend(x[0][:, 0].tolist() * layer.training)
    )
    fit(
        model,
        torch.arange(-10.0, 10)[:, None],
        torch.arange(20) // 10,
        Training(2, 0.01, batch_size=8),
    )
    assert sorted(seen[:20]) == sorted(seen[20:]) == list(range(-10, 10)) and seen[:20] != seen[20:]


@pytest.mark.parametrize("gain", [0, 1e-6])
def test_the_plateau_schedule_falls_on_the_eleventh_epoch_without_a_real_gain(gain):
    training, losses = Training(100, 1.0, schedule="plateau"), 1 - gain * np.arange(30)
    rates = [learning_rates(training, [2.0, *losses[:flat]], 1)[0] for flat in (11, 12, 22, 23)]
    assert rates == pytest.approx([1, 0.1, 0.1, 0.01])


def test_float16_scales_a_gradient_that_would_underflow(device):
    def faint(model, x, y):
        return 1e-8 * F.cross_entropy(model(x), y)

    x, y = torch.eye(2), torch.arange(2)
    model, here = nn.Linear(2, 2, bias=False), Workspace(device=device)
    nn.init.zeros_(model.weight)
    step = Training(1, 1e7, 0, schedule="plateau", autocast="float16")
    trained = fit(model, x, y, step, keep="all", loss=faint, workspace=here).model
    expected = 0.1 * 1.9 * (x - 0.5) / 2  # Nesterov's first step, down the mean's gradient
    torch.testing.assert_close(trained.weight.cpu(), expected, rtol=0.01, atol=0)


def test_the_one_cycle_schedule_peaks_after_a_quarter_and_falls_to_zero():
    training = Training(4, 2.0)
    rates = [rate for epoch in range(4) for rate in learning_rates(training, [1.0] * epoch, 100)]
    expected = np.interp(np.arange(400) + 0.5, [0, 100, 400], [0, 2, 0])
    assert rates == pytest.approx(expected.tolist())


def test_shifts_stay_small_and_never_mirror():
    ramp = torch.arange(8.0).expand(500, 1, 8, 8)
    found = augmented(ramp, "shift", torch.Generator().manual_seed(0))[:, 0, 0]
    assert set(found[:, 3].tolist()) == {1, 2, 3, 4, 5} and (found[:, 4] == found[:, 3] + 1).all()


def test_crop_and_flip_gives_every_shift_and_mirror_of_the_image(device):
    image = torch.rand(1, 2, 6, 7, device=device)
    padded = F.pad(image[0], [4] * 4)
    crops = [padded[:, top : top + 6, left : left + 7] for top in range(9) for left in range(9)]
    expected = torch.stack([*crops, *(crop.flip(2) for crop in crops)])
    found = augmented(image.repeat(3000, 1, 1, 1), "crop-flip", torch.Generator().manual_seed(0))
    assert torch.equal(found.unique(dim=0), expected.unique(dim=0))


@pytest.mark.parametrize("lr", [30, 1e30])
@pytest.mark.parametrize("retries", [0, 2])
@pytest.mark.filterwarnings("ignore:Attempt . at epoch")
def test_divergence_is_an_error(bars, lr, retries):
    torch.manual_seed(0)
    x, y = torch.tensor(bars[0][:, None]) / 255, torch.tensor(bars[1])
    with pytest.raises(FailedFit, match="learning rate"):
        fit("mlp", x, y, Training(10, lr, retries=retries))


def test_an_epoch_that_diverges_is_taken_again_and_leaves_no_trace(tmp_path, device):
    """With one batch to an epoch, the samples' order decides only whether the loss blows up."""
    x = torch.randn(16, 3, generator=torch.Generator().manual_seed(0))

    def network(shape, classes):
        return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, classes))

    def fragile(model, x, y):
        return F.cross_entropy(model(x), y) * torch.where(y[0] == 1, torch.inf, 1.0)

    def train(retries, *workspace, **options):
        training = Training(8, 0.3, retries=retries)
        return fit(network, x, x[:, 0] > 0, training, workspace=Workspace(*workspace), **options)

    with pytest.raises(FailedFit):
        train(0, None, device, loss=fragile)
    with pytest.warns(UserWarning, match="diverged. The epoch was taken again"):
        retried = train(20, None, device, loss=fragile)
        with pytest.raises(ZeroDivisionError):
            train(20, tmp_path, device, lambda _, done, *__: 1 / (done - 4), loss=fragile)
        resumed = train(20, tmp_path, device, loss=fragile)
    undisturbed = train(0, None, device)
    torch.testing.assert_close(retried.model.state_dict(), undisturbed.model.state_dict())
    assert train(20, None, device).losses == undisturbed.losses
    assert resumed.stage.status == "resumed" and resumed.losses == retried.losses
    assert resumed.stage.notes == retried.stage.notes


def test_the_scale_of_a_float16_loss_survives_a_stop(tmp_path, device):
    """The first scale overflows, so a run that forgot the lower one would skip steps again."""
    x = torch.randn(64, 5, generator=torch.Generator().manual_seed(0))
    training = Training(3, 0.001, batch_size=8, autocast="float16")

    def steep(model, x, y):
        return 100 * F.cross_entropy(model(x), y)

    def train(*workspace):
        return fit("linear", x, x[:, 0] > 0, training, loss=steep, workspace=Workspace(*workspace))

    with pytest.raises(ZeroDivisionError):
        train(tmp_path, device, lambda *_: 1 / 0)
    resumed = train(tmp_path, device)
    assert resumed.stage.status == "resumed" and resumed.losses == train(None, device).losses
