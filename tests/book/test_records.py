"""What the chapters and the README say of the records in book/results is true of them."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from advlib.experiments.recipes import RECIPE_TABLE, published_accuracy
from advlib.experiments.tables import recorded_table
from advlib.records import book_record
from advlib.training import rate_falls
from studies.gap import CASES, LONG, Case

NORMS = "l2", "linf", "l0"
README = (Path(__file__).parents[2] / "README.md").read_text("utf-8")


def shares(name):
    """A row for each run: its accuracies, R's attack success and D's next-class answers."""
    return pd.DataFrame(
        run["accuracy"]
        | {"fooled": run["attack_success"]["R"], "next": run.get("next_class", {}).get("D")}
        for run in book_record(name)["runs"]
    )


def test_other_norms_in_the_opening_experiment():
    runs = pd.DataFrame(book_record("norm-attacks")["rows"])
    seeds = runs.pivot(index="attack", columns=["scheme", "seed"], values="accuracy")
    assert seeds.shape == (7, 6)
    assert (seeds.drop("No attack") > seeds.loc["No attack"] + 0.02).all(axis=None)
    ours, theirs, cut = "L∞, pgd", "L∞, authors'", "L∞, pgd at 0.08"
    assert ((seeds.loc[ours] > seeds.loc[theirs]) & (seeds.loc[theirs] > seeds.loc[cut])).all()
    length = runs.groupby("attack")["length"].mean()
    assert length[ours] > 2 * length[theirs] and abs(length[cut] / length[theirs] - 1) < 0.1

    mean = runs.groupby(["attack", "scheme"])["accuracy"].mean()
    for attack, norm in ((theirs, "linf"), ("L0, authors'", "l0")):
        published = published_accuracy("mnist", norm)
        assert 10 <= round(100 * (published["R"] - mean[attack, "R"])) <= 20
        assert 3 <= round(100 * (mean[attack, "D"] - published["D"])) <= 9


def test_perturbed_noise_in_the_opening_experiment():
    accuracy = recorded_table("noise-mnist").set_index("network")["accuracy"]
    assert (100 * accuracy[["R", "no_perturbation"]]).round().tolist() == [59, 11]


def test_the_speed_of_pgd_beside_other_libraries():
    record = book_record("pgd-benchmark")
    networks = record["networks"].values()
    cases = [found[norm] for found in networks for norm in ("l2", "linf")]
    assert record["machine"]["threads"] == 1 and [f["images"] for f in networks] == [256, 32, 256]
    assert [case["eps"] for case in cases] == pytest.approx([2, 0.2, 2, 0.2, 0.5, 4 / 255])
    rows = []
    for case in cases:
        times = {name: time["median"] for name, time in case["seconds_to_match"].items()}
        peer = min((name for name in times if name.endswith("PGD")), key=times.get)
        default = times["advlib, default call"]
        assert all(point["feasible"] for curve in case["curves"].values() for point in curve)
        assert case["default_call"]["matches"] and "APGD" in peer
        assert 3 <= round(times["the paper's attack"] / default) <= 5
        gains = times[peer] / times["advlib"], times[peer] / default
        rows.append((case["steps_to_match"]["advlib"], *gains))
    rows = np.round(rows, 1)
    assert (rows.min(axis=0).tolist(), rows.max(axis=0).tolist()) == ([7, 1.3, 1], [20, 4.1, 1.3])


def test_a_step_of_pgd_beside_the_textbooks():
    steps, copies = [], {}
    for name, found in book_record("step-benchmark")["networks"].items():
        steps += [found[n]["textbook"]["median"] / found[n]["advlib"]["median"] for n in NORMS[:2]]
        times = found["linf"]
        if "no copy" in times:
            copies[name] = times["no copy"]["median"] / times["advlib"]["median"]
    assert (round(min(steps), 1), round(max(steps), 1)) == (0.9, 1.6)
    assert sorted(copies, key=copies.get)[-2:] == ["patchnet", "MobileNetV2"]


def test_students_of_the_fast_attack_and_of_the_papers():
    fast, slow = (
        recorded_table(name)
        .query("eps == 2")
        .pivot(index="seed", columns="network", values="accuracy")
        for name in ("budgets", "paper-attack")
    )
    assert len(fast) == len(slow) == 5
    assert [round(100 * runs["R"].mean(), 1) for runs in (fast, slow)] == [70.2, 71.5]
    assert stats.ttest_rel(fast["R"], slow["R"]).pvalue > 0.05
    assert abs(fast["D"].mean() - slow["D"].mean()) < 0.005


def risks_cases(norms):
    tuned, new = (book_record(f"risks-benchmark{end}")["networks"] for end in ("", "-new"))
    assert (len(tuned), len(new)) == (8, 5) and all(found["new"] for found in new.values())
    return {(name, norm): found[norm] for name, found in (tuned | new).items() for norm in norms}


def test_the_samples_broken_beside_other_attacks():
    leads, behind_all = {}, {}
    for key, case in risks_cases(NORMS).items():
        ours = case["empirical_risks"]["broken"]
        leads[key] = ours - max(run["broken"] for runs in case["peers"].values() for run in runs)
        if ours < case["union"]:
            behind_all[key] = case["union"] - ours
        assert not case["empirical_risks"]["doubts"]
    assert len(leads) == 39 and min(leads.values()) == 0
    assert behind_all == {("mnist-1x12", "linf"): 1, ("cifar-oval-deep", "l0"): 1}
    far_ahead = {key for key, lead in leads.items() if lead > 3}
    robust = "mnist-madry-tiny", "mnist-cnn-a-adv"
    assert far_ahead == {(name, norm) for name in robust for norm in ("l2", "l0")}
    further = {key: case["further_than_peers"] for key, case in risks_cases(NORMS[:2]).items()}
    assert max(further.values()) == further["mnist-conv-small", "l2"] == 17


def test_the_distances_beside_the_exact_ones():
    cases = risks_cases(["linf"])
    solved = (cases[name, "linf"]["over_exact"] for name in ("mnist-2x20", "mnist-1x12"))
    ratios = pd.concat(map(pd.DataFrame, solved))
    assert len(ratios) == 182 and 1 <= ratios["advlib"].min() < ratios["advlib"].max() < 1.006
    assert (ratios["all peers"] > 1.01).sum() == 54 and round(ratios["all peers"].max(), 2) == 1.42


def test_the_time_to_the_peers_distances():
    later, at_best = [], []
    for key, case in risks_cases(NORMS[:2]).items():
        ours = pd.DataFrame(case["minimal_distances"])
        for peer in case["peers"].keys() - {"APGD"}:
            runs = pd.DataFrame(case["peers"][peer]).dropna()
            reached = [ours["seconds"][ours["median"] <= 1.001 * m].min() for m in runs["median"]]
            ratios = runs["seconds"] / reached
            assert ratios.notna().all()
            later += [(key, peer, steps) for steps in runs["steps"][ratios < 1]]
            if len(runs):
                at_best.append(ratios[runs["median"] <= 1.001 * runs["median"].min()].min())
    keys, peers, steps = zip(*later, strict=True)
    assert len(set(keys)) == 20 and "SuperDeepFool" not in peers
    assert (len(steps), steps.count(10)) == (71, 64)
    assert (len(at_best), sum(ratio >= 2 for ratio in at_best)) == (84, 76)
    assert [round(ratio, 1) for ratio in at_best if ratio < 1] == [0.6]


def test_the_sweeps_on_perturbed_noise():
    record = book_record("noise-sweeps")
    points = pd.DataFrame(record["rows"]).query("eps > 0")
    nu = 3 * points.M * points.eps**2 / points.d
    law = stats.norm.cdf(np.sqrt(points.d / points.N * nu / (1 + nu)))
    assert len(points) == 29 and (law - points.published).abs().max() < 0.04
    (miss,) = points[(points.student - points.published).abs() > 0.05].itertuples()
    assert miss.d == 100 and round(miss.published - miss.student, 2) == 0.07
    assert miss.normal_fits < miss.published < 0.9 < miss.teacher_fits
    assert 540 < record["cpu_seconds"] < 660


@pytest.mark.parametrize(
    ("title", "dataset", "name"),
    [
        ("MNIST", "mnist", "cpu-mnist-single"),
        ("Fashion-MNIST", "fashion-mnist", "cpu-fashion-mnist"),
        ("CIFAR-10", "cifar10", "cpu-cifar10"),
    ],
)
def test_the_readme_repeats_the_reproduction(title, dataset, name):
    runs = shares(name)
    columns = (runs.mean(), published_accuracy(dataset))
    cells = [f"{100 * column[student]:.1f}" for student in "RD" for column in columns]
    assert len(runs) == 3 and f"| {title} | {' | '.join(cells)} |" in README


def test_the_papers_recipe_on_digits():
    (run,) = book_record("paper-mnist")["runs"]
    plan, accuracy, published = run["plan"], run["accuracy"], published_accuracy("mnist")
    assert (run["data"]["train"], plan["attack"]["steps"]) == (60_000, 100)
    assert plan["student"]["autocast"] == "bfloat16"
    assert [len(curve["loss"]) for curve in run["curves"].values()] == [100] * 3
    assert [round(100 * (published[name] - accuracy[name])) for name in accuracy] == [0, 6, 7]
    assert f"{100 * accuracy['R']:.1f}% and {100 * accuracy['D']:.1f}%" in README
    assert round(2 * sum(run["timings"][stage] for stage in run["stages"]) / 3600) == 11

    r, d = run["curves"]["R"], run["curves"]["D"]
    assert round(100 * np.mean(r["accuracy"][38:48])) == 90
    assert round(r["loss"][48] / r["loss"][47], -1) == 70
    assert min(r["loss"][48:]) > min(r["loss"]) and len(rate_falls(r["loss"])) == 5
    assert rate_falls(d["loss"])[0] == 44
    assert round(100 * np.mean(d["accuracy"][34:44])) == 32 > 100 * accuracy["D"]


def test_other_students_of_the_same_perturbed_digits():
    (run,) = book_record("paper-mnist")["runs"]
    record = book_record("paper-mnist-seeds")
    assert record["first"]["R"] == run["accuracy"]["R"]
    students = [run["curves"]["R"], *record["runs"]]
    last = np.array([100 * student["accuracy"][-1] for student in students])
    shortfall = 100 * published_accuracy("mnist")["R"] - last
    assert last.round().tolist() == [87, 92, 78] and round(np.ptp(last)) == 15
    assert abs(shortfall[1]) < 1 and np.ptp(last) > 2 * shortfall[0]

    recoveries, losses_at_fall = [], []
    for student in students:
        loss = np.array(student["loss"])
        (collapse,) = 2 + np.flatnonzero(loss[1:] > 10 * loss[:-1])
        assert 0.89 < np.mean(student["accuracy"][collapse - 11 : collapse - 1]) < 0.92
        fall = rate_falls(student["loss"])[0]
        recoveries.append(fall - collapse)
        losses_at_fall.append(loss[fall - 1])
    assert recoveries == [5, 10, 4]
    assert np.argsort(losses_at_fall).tolist() == np.argsort(-last).tolist()


def test_student_d_with_a_rate_that_falls_late():
    scheduled = book_record("paper-mnist")["runs"][0]["curves"]["D"]
    (held,) = book_record("paper-mnist-late-fall")["runs"]
    assert all(held[name][:44] == scheduled[name][:44] for name in ("loss", "accuracy"))
    assert held["fall"] == 87 and round(100 * np.mean(held["accuracy"][44:87])) == 33
    last = held["accuracy"][-1]
    gained, left = last - scheduled["accuracy"][-1], published_accuracy("mnist")["D"] - last
    assert [round(100 * share) for share in (last, gained, left)] == [34, 3, 4]


def test_student_d_from_another_seed():
    first = book_record("paper-mnist")["runs"][0]["accuracy"]["D"]
    record = book_record("paper-mnist-d-student")
    (student,) = record["runs"]
    assert record["first"]["D"] == first and rate_falls(student["loss"])[0] == 73
    last = student["accuracy"][-1]
    assert [round(100 * share) for share in (last, first - last)] == [27, 5]


def test_student_d_under_another_teacher():
    (first,) = book_record("paper-mnist")["runs"]
    (reseeded,) = book_record("paper-mnist-d-student")["runs"]
    (second,) = book_record("paper-mnist-d-teacher")["runs"]
    assert second["plan"] == first["plan"] and second["settings"]["seed"] == reseeded["seed"]
    assert all(run["accuracy"]["clean"] > 0.994 for run in (first, second))
    assert [round(100 * run["attack_success"]["D"]) for run in (first, second)] == [32, 31]

    students = reseeded, second["curves"]["D"]
    assert [rate_falls(student["loss"])[0] for student in students] == [73, 43]
    assert [round(100 * np.mean(student["accuracy"][33:43])) for student in students] == [26, 18]

    last, spread = second["accuracy"]["D"], first["accuracy"]["D"] - second["accuracy"]["D"]
    shortfall = published_accuracy("mnist")["D"] - first["accuracy"]["D"]
    assert [round(100 * share) for share in (last, spread)] == [18, 13]
    assert 1.8 < spread / shortfall < 2


def test_the_default_run_on_photographs():
    runs = book_record("quick-cifar10")["runs"]
    mean = shares("quick-cifar10").mean()
    assert mean.round(2)[["R", "D", "shuffled"]].tolist() == [0.51, 0.2, 0.01]
    assert round(mean["next"] / mean["D"], 1) == 2
    for run in runs:
        for student, ways in run["other_answers"].items():
            assert all(way["true"] <= run["accuracy"][student] for way in ways.values())
    budgets = book_record("budgets-cifar10")["runs"]
    lead = {r["settings"]["eps"]: r["accuracy"]["D"] - r["next_class"]["D"] for r in budgets}
    assert lead[0] < lead[0.5] < 0 < lead[1]


def test_more_arithmetic_on_photographs():
    quick, cpu = shares("quick-cifar10"), shares("cpu-cifar10")
    one, two, teacher_grown, student_grown, longest = shares("scales-cifar10").T.to_dict().values()
    assert all(one[name] < two[name] < quick[name].min() for name in "RD")
    assert (pd.Series(longest) - quick.mean())[["R", "D"]].round(2).tolist() == [0.03, 0.03]
    assert all(quick[name].max() < cpu[name].min() < longest[name] for name in ("clean", "fooled"))
    on_test = quick["R"][0], teacher_grown["R"], student_grown["R"], cpu["R"][0]
    on_validation = shares("sizes-cifar10-validation")["R"].tolist()
    for small, teacher, student, both in (on_test, on_validation):
        assert teacher < small and both < student
        assert all(2 <= round(100 * gain) <= 5 for gain in (student - small, both - teacher))


def test_the_papers_method_on_photographs():
    runs = book_record("gap-cifar10")["runs"]
    assert [run["case"] for run in runs] == [asdict(case) for case in CASES]
    best, our_attack, *whitening, public, uncropped, _, plain = (r["accuracies"][-1] for r in runs)
    cpu = shares("sizes-cifar10-validation")["R"].iloc[-1]
    published = published_accuracy("cifar10")["R"]
    assert max(our_attack, *whitening) < cpu
    assert [round(100 * share) for share in (best, cpu, published - best)] == [61, 52, 16]
    assert round(100 * (public - uncropped)) == 3
    assert plain < 0.1 and runs[-1]["losses"][-1] > 2.2
    assert min(run["fooled"] for run in runs[:2]) > 0.99


def test_the_papers_long_training_on_photographs():
    (plain,) = book_record("long-cifar10")["runs"]
    whitened = book_record("gap-cifar10")["runs"][CASES.index(Case())]
    assert plain["case"] == asdict(LONG)
    losses, accuracies = np.array(plain["losses"]), np.array(plain["accuracies"])
    assert len(accuracies) == 200
    assert np.abs(losses[:160] - np.log(10)).max() < 0.1 and accuracies[:160].max() < 0.1
    assert losses[179] < losses[159] / 3
    assert losses[-5:].mean() < losses[-10:-5].mean()
    late = accuracies[-10:]
    quoted = late[-1], late.min(), late.max(), whitened["accuracies"][-1]
    assert [round(100 * share) for share in quoted] == [54, 43, 59, 63]


def test_the_recipe_gpu_is_the_run_that_was_validated():
    case = book_record("gap-cifar10")["runs"][0]["case"]
    recipe = RECIPE_TABLE["gpu"]["cifar10"]
    assert (
        case.items()
        >= {
            "teacher": recipe.arch,
            "teacher_epochs": recipe.teacher.epochs,
            "method": recipe.method,
            "steps": recipe.steps,
            "student": recipe.student_arch,
        }.items()
    )
    training = asdict(recipe.student)
    assert all(case[name] == training[name] for name in case.keys() & training.keys())


def test_what_the_reproduction_says_of_its_rows():
    names = [f"{r}-{d}" for r in ("quick", "cpu") for d in ("mnist", "fashion-mnist", "cifar10")]
    leads = {}
    for name in [*names, "cpu-mnist-single", "quick-cifar10-jpeg"]:
        mean = shares(name).mean()
        assert mean["shuffled"] < 0.03 and mean["D"] > 0.15
        leads[name] = mean["D"] - mean["next"]
    assert [name for name, lead in leads.items() if lead > 0.05] == ["cpu-mnist-single"]
    for run in book_record("cpu-cifar10")["runs"]:
        r, d = (
            [way["true"] - run["accuracy"][name] for way in run["other_answers"][name].values()]
            for name in "RD"
        )
        assert max(r) < -0.05 and max(map(abs, d)) < 0.02


def test_the_variations_on_photographs():
    runs = pd.DataFrame(book_record("photographs")["runs"])
    runs = runs.assign(accuracy=runs["accuracies"].str[-1], loss=runs["losses"].str[-1])
    r, d = (runs[runs["targets"] == t].pivot(index="seed", columns="change") for t in "RD")
    accuracy, loss, usual = r["accuracy"], r["loss"], r["accuracy", "none"]
    assert len(accuracy) == 2 and (accuracy["plain student"] < 0.15).all()
    assert (loss["plain student"] > 1.9).all()
    assert (abs(accuracy["student's ridge 0.1"] - usual) < 0.03).all()
    assert accuracy.mean().round(2)[["target's logit alone", "none"]].tolist() == [0.29, 0.51]
    for change in ("no noise", "target's logit alone", whitened := "teacher's ridge 0.001"):
        assert (accuracy[change] < usual - 0.05).all() and (loss[change] < loss["none"]).all()
    for column in ("teacher", "fooled"):
        assert (r[column, whitened] > r[column, "none"]).all()
    recoloured = accuracy[f"{whitened}, recoloured"]
    recovered = (recoloured - accuracy[whitened]) / (usual - accuracy[whitened])
    assert recovered[0] > 0.9 and round(recovered[1], 1) == 0.4
    means = d["accuracy"].mean()
    assert means.idxmax() == "none" and means.idxmin() == "student's ridge 0.1"


def test_the_students_of_digits_learn_more_from_larger_budgets():
    means = recorded_table("budgets").groupby(["eps", "network"])["accuracy"].mean().unstack()
    assert (means.loc[0, ["R", "D"]] < 0.1).all()
    assert means["R"].is_monotonic_increasing and means["D"].is_monotonic_increasing


def test_every_teacher_with_every_student():
    runs = pd.DataFrame(
        {
            "targets": targets,
            "teacher": "robust " * bool(run["settings"]["teacher_eps"]) + run["plan"]["arch"],
            "student": run["plan"]["student_arch"],
        }
        | {name: run[name][targets] for name in ("accuracy", "attack_success", "transfer")}
        for run in book_record("transfer")["runs"]
        for targets in "RD"
    ).set_index(["targets", "teacher", "student"])
    pairs = runs.groupby(level=[0, 1, 2]).mean()
    fooled = pairs.loc["R", "attack_success"].groupby("teacher").mean()
    accuracy = pairs.loc["R", "accuracy"]
    assert len(runs) == 3 * len(pairs) == 3 * 2 * 16 and len(fooled) == 5
    assert fooled["robust mlp"] < 0.1 and accuracy["robust mlp"].min() > 0.45
    assert fooled.idxmax() == "resnet" and accuracy["resnet"].max() < accuracy.drop("resnet").min()
    assert accuracy["mlp", "linear"] > 0.85 * accuracy["mlp"].max()
    assert pairs.loc["R"].query("transfer < 0.05")["accuracy"].max() > 0.5
    ranks = pairs.loc["D"].corr("spearman")["accuracy"].round(2)
    assert (ranks["transfer"], ranks["attack_success"]) == (0.85, -0.16)
    unlike = pairs.loc["D"].loc[[("linear", "linear"), ("mlp", "cnn")], ["transfer", "accuracy"]]
    assert unlike.round(2).to_numpy().tolist() == [[0.62, 0.15], [0.05, 0.14]]


def test_leakage_and_brittleness_on_photographs():
    study = book_record("robust-features")
    linear, network = study["leakage"].values()
    for leak in (linear, network):
        assert all(leak["perturbed"][t] - max(leak["unperturbed"][t]) < 0.005 for t in "RD")
    assert network["perturbed"]["U"] > 0.5 and linear["perturbed"]["U"] < 0.235
    assert linear["perturbed"]["R, robust teacher"] - max(linear["unperturbed"]["R"]) < 0.005
    assert network["steady"] < 0.8 <= linear["steady"]
    teachers = pd.DataFrame(book_record("linear-leakage")["runs"]).set_index("ridge")
    assert teachers.loc[0.01].round(2)[["effect over luck", "effect alone"]].tolist() == [
        0.31,
        0.25,
    ]
    assert (teachers["both"] < 0.13).all() and (teachers["effect alone"] > 0.235).all()

    attacks = study["under_attack"]
    assert not any(found["doubts"] for found in attacks["networks"].values())
    accuracies = {name: found["accuracies"] for name, found in attacks["networks"].items()}
    clean, attacked = (pd.DataFrame(accuracies, attacks["budgets"]).loc[at] for at in (0, 1 / 16))
    assert 0.64 < attacked["clean"] < 0.7 and attacked[["U", "R", "D"]].max() < 0.02
    assert round(clean["its student"], 2) == 0.15 and attacked["its student"] < 0.02
