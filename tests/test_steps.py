"""fit, perturb and measure on their own, with feature vectors."""

import pytest
import torch
from torch import nn

from advlib import Attack, Training, Workspace, draw_targets, fit, load_perturbed, measure, perturb
from advlib.experiments.fingerprint import fingerprint


@pytest.fixture
def features():
    """Two classes far outside [0, 1], in float64. Only the first of 20 features is robust."""
    draws = torch.Generator().manual_seed(0)
    y = torch.arange(2000) % 2
    means = torch.tensor([1.0] + [0.4] * 19) * (2 * y[:, None] - 1)
    return 10 + (means + torch.randn(2000, 20, generator=draws)).double(), y


@pytest.mark.parametrize("boxed", [False, True])
def test_perturbations_of_feature_vectors_teach(features, boxed, tmp_path):
    x, y = features
    bounds = (x.amin(0), x.amax(0)) if boxed else None
    here, statuses = Workspace(tmp_path, "cpu"), []
    for _ in range(2):
        teacher = fit("linear", x, y, Training(3), workspace=here)
        targets = draw_targets("U", y, 2)
        lesson = perturb(teacher.model, x, targets, Attack(1, bounds=bounds), workspace=here)
        student = fit("linear", lesson.images, targets, Training(3), workspace=here)
        statuses.append({step.stage.status for step in (teacher, lesson, student)})
    assert statuses == [{"computed"}, {"reused"}]
    assert measure(student.model, x, y).interval[0] > 0.9
    assert (lesson.images - x).norm(dim=1).max() <= 1 + 1e-9
    assert (lesson.images <= x.amax(0)).all() == boxed
    assert torch.equal(load_perturbed(lesson.stage.path).images, lesson.images)


def test_without_a_workspace_nothing_is_written(features, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fit("linear", *features, Training(1)).stage.path is None
    assert not any(tmp_path.iterdir())


def test_a_module_lends_only_its_layers_unless_its_weights_are_kept(features):
    x, y = features
    teacher = fit(nn.Linear(20, 2), x - 10, y, Training(3)).model
    before, barely = fingerprint(teacher), Training(1, lr=1e-9)
    afresh, kept = (fit(teacher, x - 10, y, barely, keep=keep) for keep in ((), "all"))
    assert fingerprint(teacher) == before
    assert not torch.allclose(afresh.model.weight, teacher.weight, atol=0.1) and afresh.kept == []
    assert torch.allclose(kept.model.weight, teacher.weight) and kept.kept == ["weight"]


def test_adversarial_training_really_perturbs(features):
    """A shift of 0.6 in each feature turns the weak ones against the label, so they are dropped."""
    x, y = features
    plain, robust = (
        fit(nn.Linear(20, 2), x - 10, y, Training(5), adversary=adversary).model.weight.diff(dim=0)[
            0
        ]
        for adversary in (None, Attack(0.6, "linf", steps=2, bounds=None))
    )
    assert plain[1:].mean() > 0.25 * plain[0] and robust[1:].abs().mean() < 0.05 * robust[0]


@pytest.mark.parametrize(
    ("y", "cause"),
    [([-1, 1], "numbered from 0"), ([0.5, 1], "numbered from 0"), ([0], "one label")],
)
def test_bad_labels_name_their_cause(y, cause):
    for step, network in [(fit, "linear"), (measure, nn.Linear(3, 2))]:
        with pytest.raises(ValueError, match=cause):
            step(network, torch.zeros(2, 3), y)
