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
# The **published** reading of Figure 1, due to Ilyas et al. (2019), is that perturbations hold
# *non-robust features*: patterns that predict the class, but are brittle and mean nothing to a
# person. Yet at an L2 budget of 2 a digit visibly changes. Perhaps the student just learns from
# faint strokes of the target digit.
#
# We ask three questions. How much can a linear student learn? Does a robust teacher still teach?
# And does an attack teach because it fools? The answers are **observed**, on one small data set at
# one budget. Nothing here is proved.

# %% tags=["parameters", "hide-input"]
seed = 0
device = "auto"
run_dir = "runs"

# %% tags=["hide-cell"]
from advlib.presentation.parameters import refuse_unknown_parameters

refuse_unknown_parameters(globals())

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.ticker import PercentFormatter

import advlib
from advlib.presentation.experiment_plots import plot_perturbed_rows
from advlib.presentation.style import COLOURS, use_book_style
from advlib.presentation.tables import mean_and_spread
from advlib.records import book_record

use_book_style()

# %% [markdown]
# ## Four teachers
#
# First a look, with small teachers trained here. The robust one is an `mlp` that is trained on
# adversarial examples of the same budget as the attack. The `resnet` has batch norm and averages
# its features over the image.

# %%
TEACHERS = {
    "linear": {"arch": "linear"},
    "mlp": {"arch": "mlp"},
    "robust mlp": {"arch": "mlp", "teacher_eps": 2},
    "resnet": {"arch": "resnet"},
}
small = {"eps": 2, "samples": 1000, "epochs": 10, "students": "R", "student_arch": "linear"}
results = {
    name: advlib.run_experiment(
        advlib.Settings(**teacher, **small, seed=seed, device=device, run_dir=run_dir)
    )
    for name, teacher in TEACHERS.items()
}
fooled = {name: result.record["attack_success"]["R"] for name, result in results.items()}
for name, result in results.items():
    print(
        f"{name:<11} is fooled on {fooled[name]:6.1%}; a linear student gets {result.accuracy['R']:6.1%}"
    )
assert fooled["robust mlp"] < fooled["mlp"]
assert results["resnet"].accuracy["R"] < results["mlp"].accuracy["R"]

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Four teachers' perturbations of the same digits, towards the same targets. Grey is no change. The first three draw and erase strokes. The resnet's are fine speckle."}, "image": {"alt": "Five rows of images: clean, and then the perturbations that a linear, an MLP, a robust MLP and a residual teacher give them."}}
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
# epochs. Entries are test accuracies in per cent, as mean ± standard deviation.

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
for targets, of_targets in runs.groupby("targets", sort=False):
    table = of_targets.pivot_table("accuracy", "teacher", "student", mean_and_spread, sort=False)
    table.insert(
        0,
        "teacher fooled",
        of_targets.groupby("teacher")["fooled"].mean().map(lambda share: f"{100 * share:.0f}"),
    )
    print(f"{targets}: a row for each teacher, a column for each student")
    print(table.fillna("").rename_axis(index=None, columns=None).to_string(), end="\n\n")

by_seed = runs.set_index(["targets", "teacher", "student", "seed"]).sort_index()["accuracy"]
mean = by_seed.groupby(["targets", "teacher", "student"]).mean()

# %% [markdown]
# **A linear student gets most of it.** From the `mlp` teacher it reaches more than four fifths of
# the `mlp` student's accuracy, in R and in D. So most of what these perturbations carry is a
# template for each class, as in [Part I](student_boundary.ipynb).
#
# **A robust teacher still teaches R, but hardly D.** It is fooled on less than a tenth of the
# images, so its perturbations seldom reach their target. Even so, its R students get about
# half of the test digits or more, and the `cnn` student does at least as well as with any other
# teacher. Its D students stay below chance.
#
# **The easiest network to fool does teach the least.** The `resnet` gives way on nine images in
# ten. Its R students, of every kind and seed, are worse than any R student of any other teacher.
# But this is no general law: among the other four teachers, the one that teaches the `mlp` best is
# neither the easiest to fool nor the hardest.

# %%
for targets in "RD":
    assert mean[targets, "mlp", "linear"] > 0.8 * mean[targets, "mlp", "mlp"]

fooling = runs.query("targets == 'R'").groupby("teacher")["fooled"].mean()
assert fooling["robust mlp"] < 0.1 and fooling.idxmax() == "resnet" and fooling["resnet"] > 0.9
assert mean["R", "robust mlp"].min() > 0.45 and mean["D", "robust mlp"].max() < 0.1
assert mean["R", :, "cnn"].idxmax() == "robust mlp"

assert by_seed["R", "resnet"].max() < by_seed["R"].drop("resnet").min()
others = fooling.drop("resnet")
assert mean["R", :, "mlp"].idxmax() not in (others.idxmin(), others.idxmax())

# %% [markdown]
# ## Does transfer predict the lesson?
#
# A student can only learn from features that its kind of network responds to. We measure those by
# *transfer*: the share of perturbed images that get their target from a second network, of the
# student's kind and trained on clean data with another seed.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "One point for each pair of teacher and student, averaged over seeds. D needs perturbations that transfer. R can be learnt well from perturbations that hardly ever do."}, "image": {"alt": "Two scatter plots of student accuracy against transfer rate, for R and for D, coloured by teacher."}}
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

# %%
ranks = {
    targets: of_targets[["fooled", "transfer"]].corrwith(of_targets["accuracy"], method="spearman")
    for targets, of_targets in pairs.groupby("targets", sort=False)
}
print("Rank correlation with the student's accuracy:")
print(pd.DataFrame(ranks).round(2).to_string())
assert ranks["D"]["transfer"] > 0.8 and 0 < ranks["R"]["transfer"] < ranks["D"]["transfer"]
assert all(rank["fooled"] < 0 for rank in ranks.values())

# %% [markdown]
# The sixteen points share five teachers, so they are not independent, and we attach no significance
# to these correlations.
#
# ## The answer
#
# On these digits at this budget, **R is weak evidence for non-robust features**. A linear student
# learns most of it, and a teacher that is seldom fooled teaches it. What the most fragile network
# responds to teaches least.
#
# D is the harder test. There the perturbation must outvote the picture, and it succeeds about as
# far as it transfers. Fooling the teacher alone does not help.
#
# None of this contradicts Ilyas et al. Their experiments use colour photographs, far larger
# networks, and perturbations that a person can hardly see. It says only that digits at $\varepsilon = 2$ are
# the wrong place to look for it.
#
# ## Exercises
#
# **Exercise 1.** If a teacher's perturbations are templates, those with the same target should be
# alike. For each small teacher above, find the share of the perturbations' squared length that lies
# in the mean perturbation of their target.

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"}
shared = {}
for name, perturbed in sets.items():
    delta = (perturbed.images - results[name].originals).flatten(1)
    groups = [delta[perturbed.targets == target] for target in range(10)]
    shared[name] = sum(len(g) * g.mean(dim=0).square().sum() for g in groups) / delta.square().sum()
    print(f"{name:<11} {shared[name]:6.1%}")
assert min(shared.values()) > 0.2  # unrelated perturbations would give about 10 in 1,000

# %% [markdown]
# **Exercise 2.** Is the correlation for D the work of one teacher? Compute it again with each
# teacher left out in turn.

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"}
for name in colours:
    rest = pairs[(pairs["targets"] == "D") & (pairs["teacher"] != name)]
    print(f"without {name:<11} {rest['transfer'].corr(rest['accuracy'], method='spearman'):.2f}")
