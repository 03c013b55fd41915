# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is it really the non-robust features?
#
# The **published** reading of Figure 1, due to Ilyas et al., is that perturbations hold
# *non-robust features*: patterns that predict the class, but are brittle and mean nothing to a
# person. There is a duller reading. A perturbation may hold faint traces of ordinary features, such as a
# little blue sky for a ship, and the student may learn those. Goh calls that *robust feature leakage*.
#
# We put three questions to [the last chapter's photographs](photographs.ipynb). Does a robust teacher still
# teach? Is what the student learnt brittle? And how much can it learn from robust features alone? Then we
# turn to digits. Nothing here is proved. All of it is **observed**, and on photographs in one seed, whose
# record comes from `python tools/photographs.py robust-features`.

# %% tags=["parameters", "hide-input"]
seed = 0
device = "auto"
run_dir = "runs"

# %% tags=["hide-cell"]
from advlib.presentation.parameters import refuse_unknown_parameters

refuse_unknown_parameters(globals())

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

import advlib
from advlib.data import load_data
from advlib.presentation.experiment_plots import plot_perturbed_rows
from advlib.presentation.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    use_book_style,
)
from advlib.presentation.tables import mean_and_spread, table
from advlib.records import book_record

use_book_style()
study, usual = book_record("robust-features"), book_record("photographs")["teachers"]["usual"]

# %% [markdown]
# ## A robust teacher
#
# If a network is trained on adversarial examples, it is punished for using brittle features. We train the
# usual teacher in that way, with two-step attacks at the full budget of 0.5, and change nothing else. Its
# perturbations go to the usual student, with the same targets R.

# %% tags=["hide-input"]
pair = pd.DataFrame(
    {
        name: {
            "Teacher's accuracy": found["teacher"],
            "Gives the target": found["fooled"],
            "Student's accuracy": found["student"]["accuracies"][-1],
        }
        for name, found in {"usual": usual, "robust": study["robust_teacher"]}.items()
    }
).T
table(pair.rename_axis("Teacher"), ".1%")

# %% [markdown]
# The robust teacher gives up nine points of accuracy, and its student gets less than half as many images
# right. Yet that student is well above its control, which stays under 1%. So a robust teacher teaches too, more
# slowly. Its perturbations lie on stronger axes, where they are harder to tell from the picture. Its student
# had hardly begun to fit them after four epochs, so a longer run might narrow the gap.
#
# ## Is the lesson brittle?
#
# Now attack each network in its turn, with [`empirical_risks`](../book/measure_risks.md).

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Accuracy under an L2 attack, on 500 CIFAR-10 test images, against the attack's budget. The students learnt from perturbations of size 0.5, the right end of the axis. The usual teacher's students get no image right at an eighth of that."}, "image": {"alt": "Six falling curves of accuracy against the budget. Those of the usual teacher's students reach zero first."}}
attacks = study["under_attack"]
standing = pd.DataFrame(
    {name: found["accuracies"] for name, found in attacks["networks"].items()}, attacks["budgets"]
).rename(columns={"clean": "usual teacher"} | {name: f"student {name}" for name in "URD"})
figure, axes = plt.subplots(figsize=(7, 3.8))
for name, colour in zip(standing, (GREY, GREEN, BLUE, ORANGE, RED, PURPLE), strict=True):
    axes.plot(standing[name], "s--" if "teacher" in name else "o-", color=colour, label=name)
axes.set(xlabel="budget of the attack", ylabel="accuracy under attack", ylim=(-0.02, 0.85))
axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
figure.legend(loc="outside lower center", ncols=3)
plt.show()

# %% tags=["hide-input"]
assert not any(found["doubts"] for found in attacks["networks"].values())
table(standing.loc[[0, 0.0625, 0.25]].T.rename(columns="ε = {:g}".format), ".1%")

# %% [markdown]
# **The students are far more brittle than their teacher.** At a budget of 1/16 it keeps two images in three,
# and they keep none. That is what non-robust features would give, but it does not prove them. The student of
# the robust teacher collapses too. A whitened student hears faint axes, so a faint attack can shout it down,
# whatever else it has learnt.
#
# ## Goh's test
#
# Give a student *only* features that are known to be robust. Whatever it then learns from the perturbed set has
# leaked. Its clean accuracy is a lower bound on what robust features *could* teach, and not on what our student
# takes from them. Goh takes the ten scores of a robust linear model, which keeps at least 80% of its answers
# under any perturbation of size 0.25. He tests the sets of Ilyas et al., whose random targets are our U. There he
# finds 23.5%, of the 88% that a full network learns. With deterministic targets he finds no sign of leakage.
#
# We do the same with a ridge regression that is just robust enough on the training images, and again with the
# ten scores of our robust teacher. The student is a linear discriminant on those ten numbers. Its baseline is
# not chance, but what it gets from the same kind of targets with no perturbation. In brackets is the largest
# such baseline over 20 draws of the targets.

# %% tags=["hide-input"]
leaks = {"Linear model": study["leakage"]["linear"], "Robust teacher": study["leakage"]["network"]}
shown = {
    name: {"Answers kept at 0.25": f"{leak['steady']:.1%}"}
    | {"True labels": f"{leak['true labels']:.1%}"}
    | {
        f"Targets {targets}": f"{share:.1%} ({np.max(leak['unperturbed'][targets[0]]):.1%})"
        for targets, share in leak["perturbed"].items()
    }
    for name, leak in leaks.items()
}
table(pd.DataFrame(shown).rename_axis("Features from"))

# %% [markdown]
# - **Under R and D the test finds no leakage.** With either set of features, neither beats its baseline by half
#   a point. Any trace of the target is outvoted by the picture.
# - **But there is a trace.** Under U nothing pulls against it. The linear features then barely clear their
#   baseline, and the robust teacher's scores give more than half of the test images, which beats student U
#   itself. Two things may flatter that figure. Those scores keep only three answers in four, a little short
#   of Goh's standard of robustness. And both teachers started from the same weights.
# - **Under R the test is weak.** In the last row the perturbations come from the robust teacher. Its own scores
#   read them, which is the easiest case. The linear features miss even those, so their silence says little.
#
# The linear bound is lower than Goh's 23.5%. Our teacher, attack and linear model all differ from his, and we
# have not found which of them matters.

# %% tags=["remove-cell"]
linear, network = leaks.values()
robust = study["robust_teacher"]
assert round(100 * (usual["teacher"] - robust["teacher"])) == 9
assert 0.15 < pair.iloc[1, 2] < pair.iloc[0, 2] / 2 and robust["student"]["losses"][-1] > 2.2
assert sum(robust["energy_by_variance"][5:]) > 3 * sum(usual["energy_by_variance"][5:])
at_a_sixteenth = standing.loc[1 / 16]
assert at_a_sixteenth.filter(like="student ").max() == 0 and at_a_sixteenth["its student"] < 0.02
assert 0.64 < at_a_sixteenth["usual teacher"] < 0.7
for leak in leaks.values():
    assert all(leak["perturbed"][t] - max(leak["unperturbed"][t]) < 0.005 for t in "RD")
assert 0 < linear["perturbed"]["U"] - max(linear["unperturbed"]["U"]) < 0.02
assert network["perturbed"]["U"] > 0.5 > standing.loc[0, "student U"]
assert network["perturbed"]["R, robust teacher"] > 0.5
assert linear["perturbed"]["R, robust teacher"] - max(linear["unperturbed"]["R"]) < 0.005
assert 0.73 < network["steady"] < 0.77 and linear["steady"] >= 0.8

# %% [markdown]
# ## Digits are different
#
# At an L2 budget of 2 a digit visibly changes, so we should expect leakage. Digits are also cheap enough for
# a wider comparison. First a look, with four small teachers trained here. The robust one is an `mlp` that is trained on
# adversarial examples of the same budget as the attack. The `resnet` has batch norm and averages
# its features over the image.

# %%
TEACHERS = {
    "linear": {"arch": "linear"},
    "mlp": {"arch": "mlp"},
    "robust mlp": {"arch": "mlp", "teacher_eps": 2},
    "resnet": {"arch": "resnet"},
}
common = {"seed": seed, "device": device, "run_dir": run_dir}
small = {"eps": 2, "samples": 1000, "epochs": 10, "students": "R", "student_arch": "linear"}
results = {
    name: advlib.run_experiment(advlib.Settings(**teacher, **small, **common))
    for name, teacher in TEACHERS.items()
}
fooled = {name: result.record["attack_success"]["R"] for name, result in results.items()}
assert fooled["robust mlp"] < fooled["mlp"]
assert results["resnet"].accuracy["R"] < results["mlp"].accuracy["R"]
taught = {name: result.accuracy["R"] for name, result in results.items()}
shown = pd.DataFrame({"Gives the target": fooled, "Accuracy of a linear student": taught})
table(shown.rename_axis("Teacher"), ".1%")

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Four small teachers' perturbations of the same digits, towards the same targets, with an L2 budget of 2. Grey is no change. The first three draw and erase strokes. The resnet's are fine speckle."}, "image": {"alt": "Five rows of images: clean, and then the perturbations that a linear, an MLP, a robust MLP and a residual teacher give them."}}
sets = {name: result.perturbed("R") for name, result in results.items()}
rows = {"clean": results["mlp"].originals[::170]}
for name, perturbed in sets.items():
    rows[name] = 0.5 + 1.5 * (perturbed.images[::170] - rows["clean"])
plot_perturbed_rows(rows, [f"towards {target}" for target in sets["mlp"].targets[::170].tolist()])
plt.show()

# %% [markdown]
# ## Every teacher with every student
#
# `python tools/record.py transfer` ran five teachers against three kinds of student, on all 4,000
# training digits with three seeds. It also gave the `resnet` teacher a student of its own kind. All
# networks share the `quick` recipe's rates, which were tuned for the `mlp`, and students train for 15
# epochs. Entries are test accuracies in per cent, as mean ± standard deviation, with a row for each teacher
# and a column for each student. First the lesson R, with random wrong targets.

# %% tags=["hide-input"]
runs = pd.DataFrame(
    {
        "teacher": "robust " * bool(run["settings"]["teacher_eps"]) + run["plan"]["arch"],
        "student": run["plan"]["student_arch"],
        "seed": run["settings"]["seed"],
        "targets": targets,
        "accuracy": run["accuracy"][targets],
        "fooled": run["attack_success"][targets],
        "transfer": run["transfer"][targets],
    }
    for run in book_record("transfer")["runs"]
    for targets in "RD"
)
by_seed = runs.set_index(["targets", "teacher", "student", "seed"]).sort_index()["accuracy"]
mean = by_seed.groupby(["targets", "teacher", "student"]).mean()


def accuracies(targets):
    of_targets = runs[runs["targets"] == targets]
    shown = of_targets.pivot_table("accuracy", "teacher", "student", mean_and_spread, sort=False)
    return table(shown.rename_axis(f"Teacher of {targets}"))


accuracies("R")

# %% [markdown]
# Then the lesson D, where the target is the next class.

# %% tags=["hide-input"]
accuracies("D")

# %% [markdown]
# D's baseline is not chance. Without perturbations a student learns to answer the next class, and so gets
# nearly every digit wrong. Here is that control for each kind of student that all teachers share.

# %%
data = load_data("mnist-5k")
next_class, place = (data.y_train + 1) % 10, advlib.Workspace(run_dir, device)
control = {}
for kind in ("linear", "mlp", "cnn"):
    training = advlib.Training(15, 0.05)
    student = advlib.fit(kind, data.x_train, next_class, training, seed=seed, workspace=place)
    control[kind] = advlib.measure(student.model, data.x_test, data.y_test).accuracy
assert max(control.values()) < 0.03
table(pd.Series(control).rename_axis("Student").to_frame("Accuracy without perturbations"), ".1%")

# %% [markdown]
# The next table sums up lesson R for each teacher: how often the attack reaches its target, and what a
# linear student scores, as a share of what the best student does.

# %% tags=["hide-input"]
fooling = runs.query("targets == 'R'").groupby("teacher", sort=False)["fooled"].mean()
linear_share = mean["R", :, "linear"] / mean["R"].groupby("teacher").max()
shown = pd.DataFrame({"Gives the target": fooling, "Linear student's share": linear_share})
table(shown.loc[fooling.index].rename_axis("Teacher"), ".2f")

# %% [markdown]
# **A linear student learns much of R.** From the `mlp` teacher it reaches nearly nine tenths of the best
# student's accuracy. From the `cnn` and the robust teacher it reaches about two thirds.
#
# **A robust teacher still teaches.** The attack reaches its target on less than a tenth of the images. Even
# so, its R students get about half of the test digits or more, and the `cnn` student does about as well as
# with a `cnn` teacher. Its D students get 5 to 9%. That is below chance, but well above the control.
#
# **The easiest of these networks to fool teaches R least.** The `resnet` gives way on nine images in
# ten. Its R students, of every kind and seed, are worse than any R student of any other teacher.
# But it is one network, which differs from the others in many ways. Among the other four teachers, the one
# that teaches the `mlp` best is neither the easiest to fool nor the hardest.

# %% tags=["remove-cell"]
assert (
    0.85 < linear_share["mlp"] < 0.9
    and linear_share[["cnn", "robust mlp"]].between(0.63, 0.7).all()
)
assert fooling["robust mlp"] < 0.1 and fooling.idxmax() == "resnet" and fooling["resnet"] > 0.9
assert mean["R", "robust mlp"].min() > 0.45
assert abs(mean["R", "robust mlp", "cnn"] - mean["R", "cnn", "cnn"]) < 0.03
for kind, baseline in control.items():
    assert (
        2 * baseline < mean["D", "robust mlp", kind]
        and 0.05 < mean["D", "robust mlp", kind] < 0.095
    )
assert by_seed["R", "resnet"].max() < by_seed["R"].drop("resnet").min()
others = fooling.drop("resnet")
assert mean["R", :, "mlp"].idxmax() not in (others.idxmin(), others.idxmax())

# %% [markdown]
# ## Linear does not mean robust
#
# It is tempting to conclude that what a linear student learns must be strokes, and so robust. We can
# test that. We run the recorded `mlp` teacher and linear student again, hold the result against the record,
# and attack that student on 250 test digits, with a quarter of the budget that taught it.

# %%
again = advlib.run_experiment(
    advlib.Settings(eps=2, students="R", student_arch="linear", student_epochs=15, **common)
)
# Twice the largest deviation between seeds that the record has for a linear student.
assert abs(again.accuracy["R"] - mean["R", "mlp", "linear"]) < 0.04
rows, some = {}, (data.x_test[::4], data.y_test[::4])
for name, network in {"Linear student": "R", "Its teacher": "clean"}.items():
    risks = advlib.empirical_risks(again.networks[network].model, *some, 0.5)
    rows[name] = {"Clean accuracy": 1 - risks.standard, "Attacked, ε = 0.5": 1 - risks.adversarial}
attacked = pd.DataFrame(rows).T
assert attacked.iloc[0, 1] < 0.15 and attacked.iloc[1, 1] > 0.7
table(attacked, ".1%")

# %% [markdown]
# The student collapses under an attack that its teacher mostly withstands. So its success is no argument
# against non-robust features. Nor does its collapse prove them: a rule can mix robust features with
# useless, brittle ones.
#
# ## Does transfer predict the lesson?
#
# We might expect a student to learn from the features that its kind of network responds to. We measure
# those by *transfer*: the share of perturbed images that get their target from a second network, of the
# student's kind and trained on clean data with another seed.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Students' accuracy on clean digits against the transfer of their teachers' perturbations, at an L2 budget of 2. Each point is one pair of teacher and student, averaged over three seeds. D tends to rise with transfer. R can be learnt well from perturbations that hardly ever transfer."}, "image": {"alt": "Two scatter plots of student accuracy against transfer rate, for R and for D, coloured by teacher."}}
pairs = runs.groupby(["targets", "teacher", "student"], sort=False).mean().reset_index()
MARKERS = {"linear": "o", "mlp": "s", "cnn": "^", "resnet": "D"}
colours = dict(zip(pairs["teacher"].unique(), COLOURS, strict=False))
figure, panels = plt.subplots(1, 2, figsize=(7, 3.9))
for axes, targets in zip(panels, "RD", strict=True):
    for pair in pairs[pairs["targets"] == targets].itertuples():
        axes.plot(pair.transfer, pair.accuracy, MARKERS[pair.student], color=colours[pair.teacher])
    axes.set(title=f"student {targets}", xlabel="transfer", ylabel="accuracy on clean test images")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
for name, colour in colours.items():
    axes.fill([], [], color=colour, label=f"{name} teacher")
for name, marker in MARKERS.items():
    axes.plot([], [], marker, color="black", label=f"{name} student")
figure.legend(loc="outside lower center", ncols=3, fontsize="small")
plt.show()

# %% tags=["hide-input"]
ranks = {
    targets: of_targets[["fooled", "transfer"]].corrwith(of_targets["accuracy"], method="spearman")
    for targets, of_targets in pairs.groupby("targets", sort=False)
}
shown = pd.DataFrame(ranks).rename({"fooled": "Teacher gives the target", "transfer": "Transfer"})
table(shown.rename_axis("Rank correlation with accuracy"), ".2f")

# %% tags=["remove-cell"]
assert ranks["D"]["transfer"] > 0.8 and 0 < ranks["R"]["transfer"] < ranks["D"]["transfer"]
assert all(rank["fooled"] < 0 for rank in ranks.values())

# %% [markdown]
# The sixteen points share five teachers, so they are not independent, and we attach no significance
# to these correlations.
#
# ## The answer
#
# **On photographs it is not settled.** Student R is brittle, and Goh's test finds no leakage in its lesson.
# Both are what non-robust features would give. But under R the picture hides a weak trace from that test, and
# under U a robust network reads one well. So an accuracy under U, on its own, would prove little.
#
# **Nor is it settled on digits.** At $\varepsilon = 2$, R does not need a fragile
# teacher: one that is seldom fooled teaches it too. So there R alone is weak evidence for non-robust features.
# But we have not shown that the features which teach it are robust, and the linear student that learns it
# is itself fragile.
#
# D is the harder test, as the perturbation must outvote the picture. Among our sixteen pairs, its accuracy
# goes with transfer, and not with how often the teacher is fooled.
#
# ## Exercises
#
# **Exercise 1.** If a teacher's perturbations are templates, those with the same target should be
# alike. For each small teacher above, find the share of the perturbations' squared length that lies
# in the mean perturbation of their target.
#
# <details><summary>Solution</summary>
#
# Group the perturbations $\delta_n$ by target, with $n_c$ in group $c$ and mean $\bar\delta_c$. The share is
#
# $$
# \sum_c n_c \|\bar\delta_c\|^2 \Big/ \sum_n \|\delta_n\|^2 .
# $$
#
# For 1,000 unrelated perturbations in ten groups it would be about 0.01. We find from about a third to a
# half. So templates are a large part, but much depends on the image. Even the `resnet` has them, though it
# teaches little.
#
# </details>

# %% tags=["hide-cell"]
shared = {}
for name, perturbed in sets.items():
    delta = (perturbed.images - results[name].originals).flatten(1)
    groups = [delta[perturbed.targets == target] for target in range(10)]
    shared[name] = sum(len(g) * g.mean(dim=0).square().sum() for g in groups) / delta.square().sum()
assert min(shared.values()) > 0.25 and max(shared.values()) < 0.6
table(pd.Series(shared).astype(float).rename_axis("Teacher").to_frame("Share"), ".1%")

# %% [markdown]
# **Exercise 2.** Is the correlation for D the work of one teacher? Compute it again with each
# teacher left out in turn.
#
# <details><summary>Solution</summary>
#
# No. The rank correlation stays above 0.7 whichever teacher is left out. It is weakest without the
# `resnet`, whose perturbations neither transfer nor teach much.
#
# </details>

# %% tags=["hide-cell"]
without = {}
for name in colours:
    rest = pairs[(pairs["targets"] == "D") & (pairs["teacher"] != name)]
    without[name] = rest["transfer"].corr(rest["accuracy"], method="spearman")
assert min(without.values()) == without["resnet"] > 0.7
table(pd.Series(without).rename_axis("Left out").to_frame("Rank correlation"), ".2f")
