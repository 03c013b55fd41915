"""One run: its settings, its results, and what it may claim."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset

from advlib import (
    Attack,
    Settings,
    Workspace,
    draw_targets,
    fit,
    load_perturbed,
    load_result,
    run_experiment,
)
from advlib.classifier import predict
from advlib.experiments.findings import findings
from advlib.experiments.recipes import make_plan
from advlib.experiments.students import CONTROLS
from advlib.nets import FourViews, WhitenPatches
from advlib.seeds import derived_seed
from advlib.training import FailedFit, Training

# On a few images a network may well learn nothing, and the run says so.
UNLEARNT = pytest.mark.filterwarnings("ignore:.* collapsed", "ignore:.*only tries the set-up")


def plan_for(dataset, **settings):
    shape = (50_000, 3, 32, 32) if dataset == "cifar10" else (60_000, 1, 28, 28)
    return make_plan(Settings(**settings), dataset, shape)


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
        ({"dataset": 202401}, "-r dataset"),
        ({"train_from": 7}, "-r train_from"),
        ({"arch": "vgg"}, "linear, mlp"),
        ({"arch": "no_such_module:f"}, "Cannot import"),
        ({"recipe": None}, "quick, cpu, gpu, paper"),
        ({"students": "shuffled"}, "must include"),
        ({"norm": "l0", "eps": 0.5}, "whole"),
        ({"epochs": 1.5}, "epochs"),
        ({"seed": -1}, "seed"),
        ({"device": "cuda:99"}, "no such GPU.*auto, cpu"),
        ({"samples": 10**6}, "holds 4000"),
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
        ("cifar10", "wrn-28-10-kumano", 0.5, 0.1, 200),
    ],
)
def test_the_paper_recipe_is_the_authors_program(dataset, arch, eps, lr, epochs):
    plan = plan_for(dataset, recipe="paper")
    augment = "crop-flip" if dataset == "cifar10" else "none"
    teacher = Training(epochs, 0.1, 5e-4, 128, "plateau", augment, autocast=plan.teacher.autocast)
    teacher = replace(teacher, retries=5)
    assert (plan.arch, plan.teacher, plan.student) == (arch, teacher, replace(teacher, lr=lr))
    assert (plan.attack.eps, plan.attack.steps, plan.attack.method) == (eps, 100, "kumano")
    assert plan.attack.step_size == pytest.approx(eps / 5)
    sparse = plan_for(dataset, recipe="paper", norm="l0")
    assert (sparse.attack.steps, sparse.attack.step_size) == (sparse.attack.eps, 0.3)
    assert sparse.student == teacher


@pytest.mark.parametrize(("channels", "arch"), [(1, "convnet"), (3, "wrn-28-10-kumano")])
@UNLEARNT
def test_the_paper_recipe_runs(small, bars, channels, arch, device):
    settings = replace(
        small,
        recipe="paper",
        arch=None,
        epochs=1,
        steps=1,
        samples=4,
        test_samples=2,
        students="D",
        colour={1: "grey", 3: "rgb"}[channels],
        device=device,
    )
    result = run_experiment(settings, data=bars)
    assert result.plan.arch == arch and np.isfinite(result.networks["D"].losses).all()


@UNLEARNT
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
    settings = Settings(arch="linear", samples=2000, epochs=5, run_dir=tmp_path, device=device)
    result = run_experiment(settings)
    assert json.loads(result.path.read_text())["accuracy"] == result.accuracy
    assert result.accuracy["R"] > 0.5
    assert result.accuracy["no_perturbation"] < 0.1 and result.accuracy["shuffled"] < 0.1
    assert findings(result)["R"][0] and not findings(result)["D"][0]  # D has no control here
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
    assert base == "images" or result.originals.std() == pytest.approx(12**-0.5, abs=0.01)
    assert (distances <= 3 + 1e-5).all() == (base == "images")
    assert exported.settings["eps"] == 3 and exported.settings["classes"] == ["0", "1", "2"]
    images, targets = next(iter(torch.utils.data.DataLoader(exported, batch_size=30)))
    assert torch.equal(images, exported.images) and torch.equal(targets, exported.targets)


def test_a_diverged_run_leaves_no_result(small, bars, tmp_path):
    with pytest.raises(FailedFit):
        run_experiment(replace(small, arch="mlp", lr=1e4, epochs=5), data=bars)
    assert not list(tmp_path.rglob("result.json"))


@pytest.mark.parametrize("size", [(4, 4), (12, 9)])
def test_a_few_colour_images_run_with_the_defaults(bars, tmp_path, size):
    x = bars[0][:, None, : size[0], : size[1]].repeat(3, 1)
    x[np.arange(60), bars[1]] = 255  # the class is also the colour
    result = run_experiment(
        Settings(students="R", run_dir=tmp_path, channels="first"), data=(x, bars[1])
    )
    assert result.plan.student_arch == "patchnet-fully-whitened" and result.accuracy["clean"] > 0.9
    student = result.networks["R"].model[0]
    own = WhitenPatches(3, student.ridge)
    own.fit(result.perturbed().images)  # the student's whitening never saw a clean image
    torch.testing.assert_close(own.offsets.abs(), student.offsets.abs().cpu(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("like", ["mnist", "fashion-mnist", "cifar10"])
@UNLEARNT
def test_the_cpu_recipe_runs_on_a_few_images_and_its_student_loads_again(small, bars, like):
    plan = plan_for(like, recipe="cpu")
    settings = replace(small, recipe="cpu", arch=plan.arch, student_arch=plan.student_arch)
    result = run_experiment(settings, data=bars)
    student, again = (run.networks["R"].model for run in (result, load_result(result.path)))
    torch.testing.assert_close(again(result.data.x_test), student(result.data.x_test))


def test_a_recipes_rates_are_kept_for_the_networks_that_they_suit():
    usual = plan_for("cifar10", recipe="cpu")
    assert plan_for("cifar10", recipe="cpu", arch="patchnet").student == usual.student
    other = plan_for("cifar10", recipe="cpu", student_arch="cnn")
    assert other.teacher == usual.teacher
    assert other.student == plan_for("mnist").student != usual.student


def test_each_role_has_its_own_training():
    plan = plan_for(
        "mnist", epochs=3, teacher_epochs=2, student_optimiser="adamw", student_augment="shift"
    )
    recipe = plan_for("mnist")
    assert plan.teacher == replace(recipe.teacher, epochs=2)
    assert plan.student == Training(3, 2e-3, 1e-2, optimiser="adamw", augment="shift")


def test_the_validation_split_never_touches_the_test_images(small, bars):
    settings, (x, y) = replace(small, split="validation"), bars
    first = run_experiment(settings, data=(x[:45], y[:45], x[45:], y[45:]))
    second = run_experiment(settings, data=(x[:45], y[:45], 255 - x[45:], y[45:][::-1]))
    assert first.path == second.path and len(first.data.y_test) == 9
    used = torch.cat([first.data.x_train, first.data.x_test])[:, 0]
    assert torch.equal(used.unique(dim=0), (torch.tensor(x[:45]) / 255).unique(dim=0))


@pytest.mark.parametrize("base", ["images", "noise"])
def test_several_copies_of_each_image(small, bars, base):
    result = run_experiment(replace(small, copies=3, students="D,shuffled", base=base), data=bars)
    found = result.perturbed("D")
    assert torch.equal(found.indices, torch.arange(48).repeat(3))
    assert len(found.images.unique(dim=0)) == 144
    assert (found.images - result.originals).flatten(1).norm(dim=1).max() <= 2 + 1e-5


def test_datasets_give_the_result_of_tensors(small, bars):
    x, y = torch.tensor(bars[0][:, None]) / 255, torch.tensor(bars[1])
    parts = x[:45], y[:45], x[45:], y[45:]
    sets = TensorDataset(*parts[:2]), TensorDataset(*parts[2:])
    assert run_experiment(small, data=sets).path == run_experiment(small, data=parts).path


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_no_learning_is_claimed_without_perturbations(small, share):
    draws = torch.Generator().manual_seed(0)
    y = (torch.rand(1000, generator=draws) > share).long()
    x = (torch.rand(1000, 1, 6, 6, generator=draws) + 0.3 * y.view(-1, 1, 1, 1)) / 1.3
    lucky = 0
    for seed in range(6):
        result = run_experiment(replace(small, eps=1e-4, students=None, seed=seed), data=(x, y))
        assert list(result.accuracy) == ["clean", "U", "R", "no_perturbation", "shuffled"]
        assert not any(taught for taught, _ in findings(result).values())
        lucky += result.accuracy["U"] > 0.57
    assert lucky  # a test against chance would have claimed it
    alone = run_experiment(replace(small, eps=1, students="U"), data=(x, y))
    assert not findings(alone)["U"][0]


@pytest.mark.parametrize("tf32", [True, False])
def test_the_users_torch_flags_hold_during_a_run_and_after(small, bars, device, tf32):
    cudnn, seen = torch.backends.cudnn, set()

    def report(stage, done, total, unit):
        if total:
            seen.add((cudnn.allow_tf32, cudnn.benchmark, cudnn.deterministic))
            with cudnn.flags(enabled=False):  # which a half-set flag would break
                pass

    with cudnn.flags(enabled=True, benchmark=True, allow_tf32=tf32):
        result = run_experiment(replace(small, device=device), data=bars, report=report)
        assert (cudnn.allow_tf32, cudnn.benchmark, cudnn.deterministic) == (tf32, True, False)
    assert seen == {(tf32, False, True)}
    convolutions = load_result(result.path).plan.fp32_precision["conv"]
    assert convolutions == ("tf32" if tf32 and device != "cpu" else "ieee")


def arrows(count=200):
    """Red arrows that point left or right, so that a mirror turns each class into the other."""
    y = np.arange(count) % 2
    x = np.random.default_rng(0).integers(0, 40, (count, 12, 12, 3), dtype=np.uint8)
    for row in range(2, 10):
        x[:, row, 2 : 10 - abs(2 * row - 11), 0] = 255
    x[y == 1] = x[y == 1, :, ::-1]
    return x, y


@pytest.mark.parametrize("recipe", ["quick", "cpu"])
def test_no_default_mirrors_or_shifts_images_of_your_own(tmp_path, recipe):
    settings = Settings(recipe=recipe, epochs=10, students="U", steps=1, run_dir=tmp_path)
    result = run_experiment(settings, data=arrows(100))
    assert result.accuracy["clean"] == 1
    assert result.plan.teacher.augment == result.plan.student.augment == "none"
    assert not isinstance(result.networks["U"].model, FourViews)
    assert plan_for("cifar10", recipe=recipe).teacher.augment == "shift-flip"


def test_the_students_noise_never_hides_a_small_perturbation():
    def noise(side=32, **settings):
        return make_plan(Settings(**settings), "tensors", (1000, 3, side, side)).student.noise

    assert noise() == noise(eps=4) == noise(norm="linf") == noise(norm="l0") == 0.02
    assert noise(eps=0.25) == noise(side=64) == pytest.approx(0.01, rel=0.02)
    assert noise(eps=0) == noise(student_arch="cnn") == 0
    assert noise(eps=0.01, student_noise=0.5) == 0.5


def test_the_name_of_a_network_of_your_own_carries_no_meaning():
    plans = [plan_for("cifar10", arch=arch) for arch in ("advlib.nets:mlp", "mlp")]
    own = make_plan(Settings(), "cifar10", (50_000, 3, 32, 32), own="patchnet_mine")
    assert plans[0].teacher == plans[1].teacher == own.teacher != plan_for("cifar10").teacher


def test_the_controls_keep_the_images_and_lose_or_swap_the_perturbations(small, bars):
    settings = replace(small, eps=0.2, students="R,no_perturbation,shuffled")
    x = 0.25 + bars[0] / 512  # far from the ends of [0, 1], so that no sum is clipped
    result = run_experiment(settings, data=(x, bars[1]))
    originals, perturbed = result.originals, result.perturbed()
    changes = (perturbed.images - originals).flatten(1)
    shuffled = CONTROLS["shuffled"](originals, perturbed.images, 0)
    distances, sources = torch.cdist((shuffled - originals).flatten(1), changes).min(dim=1)
    assert distances.max() < 1e-3 and (perturbed.targets[sources] != perturbed.targets).sum() > 20
    for name, images in {"no_perturbation": originals, "shuffled": shuffled}.items():
        seed = derived_seed(0, "student")
        alone = fit(
            "linear",
            images,
            perturbed.targets,
            result.plan.student,
            seed=seed,
            workspace=Workspace(device="cpu"),
        )
        assert alone.losses == result.networks[name].losses


def test_a_leak_is_warned_of_and_kept_in_the_result(small, bars):
    with pytest.warns(UserWarning, match="In both splits: 60 of the 60"):
        result = run_experiment(small, data=(*bars, *bars))
    assert "In both splits" in load_result(result.path).record["data"]["notes"][-1]


def test_a_small_set_gets_more_epochs_up_to_thirty():
    plans = [make_plan(Settings(), "cifar10", (count, 3, 32, 32)) for count in (50_000, 5000, 50)]
    assert [plan.student.epochs for plan in plans] == [4, 10, 30]


def test_a_robust_teacher_is_the_fit_with_its_own_seed_norm_and_budget(small, bars):
    result = run_experiment(replace(small, norm="linf", teacher_eps=0.05), data=bars)
    alone = fit(
        "linear",
        result.data.x_train,
        result.data.y_train,
        result.plan.teacher,
        seed=derived_seed(0, "teacher"),
        adversary=Attack(0.05, "linf", steps=5),
        workspace=Workspace(device="cpu"),
    )
    assert alone.losses == result.networks["clean"].losses


def test_a_student_must_beat_the_best_epoch_of_its_controls(small, bars):
    result = run_experiment(
        replace(small, eps=6, steps=5, epochs=5, students="R,no_perturbation"), data=bars
    )
    assert findings(result)["R"][0]
    result.networks["no_perturbation"].test_accuracies[1] = 0.9
    assert findings(result)["R"] == (False, "Student R does not clearly beat its controls.")
