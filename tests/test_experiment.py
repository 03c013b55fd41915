"""One run: its settings, its results, and which stages it may reuse."""

import importlib
import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from advlib import Settings, load_perturbed, run_experiment
from advlib.classifier import predict
from advlib.experiments.attack_stage import draw_targets
from advlib.experiments.files import DamagedFile
from advlib.experiments.recipes import make_plan
from advlib.training import Diverged, Training


@pytest.fixture
def small(tmp_path):
    return Settings(
        arch="linear", epochs=2, steps=2, students="R", run_dir=tmp_path / "runs", device="cpu"
    )


def computed(result):
    return {name for name, cost in result.stages.items() if cost.status != "reused"}


def same_weights(first, second):
    pairs = zip(first.model.state_dict().values(), second.model.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


@pytest.mark.parametrize(("typed", "eps"), [(2, 2), (2.0, 2), ("8/255", 8 / 255), ("1e-3", 1e-3)])
def test_budgets_as_people_type_them(typed, eps):
    assert Settings(eps=typed).eps == eps


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        *(
            ({"eps": eps}, "eps must be")
            for eps in (-1, "nan", float("inf"), "0,5", "1/0", True, "")
        ),
        ({"dataset": "minst"}, "mnist-5k, mnist, fashion-mnist, cifar10"),
        ({"arch": "vgg"}, "linear, mlp"),
        ({"arch": "no_such_module:f"}, "Cannot import"),
        ({"recipe": None}, "quick, cpu, paper"),
        ({"students": "shuffled"}, "must include"),
        ({"norm": "l0", "eps": 0.5}, "whole"),
        ({"epochs": 1.5}, "epochs"),
        ({"seed": -1}, "seed"),
        ({"device": "cuda:99"}, "no such GPU.*auto, cpu"),
        ({"samples": 10**6}, "only 4000"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, setting, cause):
    with pytest.raises(ValueError, match=cause):
        run_experiment(Settings(run_dir=tmp_path, **setting))
    assert not any(tmp_path.iterdir())


def test_targets():
    labels = torch.arange(9000) % 10
    shifts = {s: ((draw_targets(s, labels, 10, 0) - labels) % 10).bincount() for s in "RDU"}
    assert shifts["D"].tolist() == [0, 9000] and shifts["R"][0] == 0
    # Four standard deviations of a count.
    assert (shifts["R"][1:] - 1000).abs().max() < 120 and (shifts["U"] - 900).abs().max() < 120


@pytest.mark.parametrize(
    ("dataset", "arch", "eps", "lr", "epochs"),
    [
        ("mnist", "convnet", 2, 0.01, 100),
        ("fashion-mnist", "convnet", 2, 0.01, 200),
        ("cifar10", "wrn-28-10", 0.5, 0.1, 200),
    ],
)
def test_the_paper_recipe_is_appendix_c(dataset, arch, eps, lr, epochs):
    plan = make_plan(Settings(recipe="paper"), dataset, torch.device("cpu"), None)
    training = Training(epochs, lr, 5e-4, 128, "plateau", augment=dataset == "cifar10")
    assert (plan.arch, plan.teacher, plan.student) == (arch, training, training)
    assert (plan.attack.eps, plan.attack.steps, plan.attack.step_size) == (eps, 100, eps / 5)


@pytest.mark.parametrize(("channels", "arch"), [(1, "convnet"), (3, "wrn-28-10")])
def test_the_paper_recipe_runs(small, bars, channels, arch, device):
    settings = replace(
        small,
        recipe="paper",
        arch=None,
        epochs=1,
        steps=1,
        samples=4,
        test_samples=2,
        device=device,
    )
    result = run_experiment(settings, data=(bars[0][:, None].repeat(channels, 1), bars[1]))
    assert result.plan.arch == arch and np.isfinite(result.networks["R"].losses).all()


def test_the_same_seed_gives_the_same_networks_and_leaves_the_generators_alone(
    small, bars, tmp_path, device
):
    settings, state = replace(small, arch="resnet", device=device), torch.get_rng_state()
    first = run_experiment(settings, data=bars)
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(1)
    second = run_experiment(replace(settings, run_dir=tmp_path / "other"), data=bars)
    assert same_weights(first.networks["R"], second.networks["R"])
    third = run_experiment(replace(settings, seed=1), data=bars)
    assert not same_weights(first.networks["R"], third.networks["R"])


def test_students_learn_from_the_perturbations_and_from_nothing_else(tmp_path, device):
    pytest.importorskip("mlxtend")
    settings = Settings(arch="linear", samples=2000, epochs=5, run_dir=tmp_path, device=device)
    result = run_experiment(settings)
    assert json.loads(result.path.read_text())["accuracy"] == result.accuracy
    assert result.accuracy["R"] > 0.5
    assert result.accuracy["no_perturbation"] < 0.1 and result.accuracy["shuffled"] < 0.1
    nothing = run_experiment(replace(settings, eps=0, students="R,D")).accuracy
    assert nothing["R"] < 0.1 and nothing["D"] < 0.1
    rounded = run_experiment(replace(settings, precision="bfloat16", students="R")).accuracy
    assert rounded["R"] > 0.5


@pytest.mark.parametrize("base", ["images", "noise"])
def test_the_exported_set_is_what_the_teacher_saw(small, bars, base):
    result = run_experiment(replace(small, eps=3, samples=30, base=base), data=bars)
    exported = load_perturbed(result.stages["attack R"].path)
    fooled = predict(result.networks["clean"].model, exported.images) == exported.targets
    assert torch.equal(fooled, exported.success) and fooled.any()
    assert result.record["attack_success"]["R"] == pytest.approx(float(fooled.float().mean()))
    whole = run_experiment(small, data=bars).data
    assert torch.equal(whole.y_train[exported.indices], exported.labels)
    distances = (exported.images - whole.x_train[exported.indices]).flatten(1).norm(dim=1)
    assert (distances <= 3 + 1e-5).all() == (base == "images")
    assert exported.settings["eps"] == 3 and exported.settings["classes"] == ["0", "1", "2"]
    images, targets = next(iter(torch.utils.data.DataLoader(exported, batch_size=30)))
    assert torch.equal(images, exported.images) and torch.equal(targets, exported.targets)


def test_a_diverged_run_leaves_no_result(small, bars, tmp_path):
    with pytest.raises(Diverged):
        run_experiment(replace(small, arch="mlp", lr=1e4, epochs=5), data=bars)
    assert not list(tmp_path.rglob("result.json"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, set()),
        ({"eps": "4/2"}, set()),
        ({"eps": 1}, {"attack R", "student R"}),
        ({"norm": "linf"}, {"attack R", "student R"}),
        ({"student_epochs": 3}, {"student R"}),
        ({"student_arch": "mlp"}, {"student R"}),
        ({"students": "R,shuffled"}, {"student shuffled"}),
        ({"teacher_eps": 0.5}, {"teacher", "attack R", "student R"}),
        ({"lr": 0.01}, {"teacher", "attack R", "student R"}),
    ],
)
def test_only_what_a_change_touches_is_recomputed(small, bars, change, expected):
    first, second = (run_experiment(s, data=bars) for s in (small, replace(small, **change)))
    assert computed(second) == expected
    assert (first.path == second.path) == (not expected)


def test_changed_data_under_the_same_name_is_recomputed(small, bars, tmp_path):
    for _ in range(2):
        bars[0][:, -1, -1] += 1
        np.savez(tmp_path / "set.npz", x_train=bars[0], y_train=bars[1])
        assert len(computed(run_experiment(replace(small, dataset=tmp_path / "set.npz")))) == 3


USER_NETWORK = """
import torch
from torch import nn
from user_helper import activate

class Net(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.conv, self.last, self.gain = nn.Conv2d(shape[0], 2, 3), nn.LazyLinear(classes), 1.0

    def forward(self, x):
        import user_late
        return self.last(activate(self.conv(x)).view(len(x), -1)) * self.gain * user_late.SCALE
"""


@pytest.mark.parametrize(
    ("module", "old", "new", "recomputed"),
    [
        ("user_net", "import torch\n", "# a remark\nimport torch\n", 0),
        ("user_net", "1.0", "1.5", 3),
        ("user_net", "* self.gain", "/ self.gain / 2", 3),
        ("user_helper", "relu", "tanh", 3),
        ("user_late", "1", "2", 3),
    ],
)
def test_edits_to_the_users_network_are_noticed(
    small, bars, tmp_path, monkeypatch, module, old, new, recomputed
):
    sources = {
        "user_net": USER_NETWORK,
        "user_helper": "def activate(x): return x.relu()",
        "user_late": "SCALE = 1",
    }
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for _ in range(2):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        result = run_experiment(replace(small, arch="user_net:Net"), data=bars)
        sources[module] = sources[module].replace(old, new)
    assert len(computed(result)) == recomputed


def test_a_factory_with_no_file_is_told_apart_by_what_it_captures(small, bars):
    def factory_with(rate):
        return lambda shape, classes: nn.Sequential(
            nn.Flatten(), nn.Dropout(rate), nn.Linear(144, classes)
        )

    runs = [
        run_experiment(replace(small, arch=None), data=bars, factory=factory_with(rate))
        for rate in (0.1, 0.1, 0.2)
    ]
    assert [len(computed(run)) for run in runs] == [3, 0, 3]


SHARED = nn.Sequential(nn.Flatten(), nn.Linear(144, 3))


@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        (lambda: None, r"factory\(shape, classes\)"),
        (lambda shape, classes: None, "torch.nn.Module"),
        (lambda shape, classes: nn.Linear(5, 3), "fails on images"),
        (lambda shape, classes: nn.Flatten(), "3 classes"),
        (lambda shape, classes: SHARED, "new network"),
    ],
)
def test_a_bad_factory_names_its_cause(small, bars, factory, cause):
    with pytest.raises(ValueError, match=cause):
        run_experiment(replace(small, arch=None), data=bars, factory=factory)


@pytest.mark.parametrize("stage", ["teacher", "attack R"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1])],
    ids=["cut short", "empty", "one bit"],
)
def test_a_damaged_file_is_named_and_recomputed(small, bars, stage, damage):
    path = run_experiment(small, data=bars).stages[stage].path
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DamagedFile):
        load_perturbed(path)
    with pytest.warns(UserWarning, match=f"{path.parent.name}.*damaged"):
        assert computed(run_experiment(small, data=bars)) == {stage}


def test_format_version_1_still_opens(request):
    """The file was written by this package, from random pixels in three classes."""
    stored = load_perturbed(request.path.parent / "data" / "perturbed-v1.safetensors")
    assert stored.images.shape == (4, 1, 8, 8) and stored.settings["targets"] == "D"
    assert torch.equal(stored.targets, (stored.labels + 1) % 3)
