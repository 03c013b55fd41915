# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Reproduction
#
# **How much of the published Figure 1 do we reproduce, and at what cost?** Kumano et al. train for 100 or 200 epochs on an
# A100. We run their recipe on MNIST, where it takes hours on a CPU, and otherwise train smaller networks for minutes.
#
# The effect appears on all three data sets: a student of wrong labels classifies clean images far better than its control does. By the paper's
# own recipe, MNIST's students get 87% with random targets (R) and 31% with next-class targets (D), which is six and seven points below the published run. Both gaps are
# smaller than the spread of our own runs: with other seeds, R ranges from 78% to 92%, and D falls as low as 18%. Yet none of our students D by that recipe ends as high as the published one.
#
# By our cheaper recipes, the grey images give accuracies near or above the published ones. On CIFAR-10 we reach about two thirds of the published accuracy with R, and nearly half
# of it with D. More arithmetic narrows that gap only slowly, but the paper's kind of teacher and attack closes about a third of it for R, on
# validation images. Training a small student for as long as the paper does closes no more of it.
# Read [Learning from wrong labels](fig1.ipynb) first.

# %% tags=["hide-cell"]
from advlib.presentation.parameters import refuse_unknown_parameters

refuse_unknown_parameters(globals())

from dataclasses import asdict
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from advlib import Settings
from advlib.experiments.recipes import ILYAS_ET_AL, make_plan, published_accuracy
from advlib.experiments.tables import recorded_table
from advlib.nets import NETWORKS
from advlib.presentation.style import BLUE, GREEN, ORANGE, use_book_style
from advlib.presentation.sweep_plots import plot_sweep
from advlib.presentation.tables import mean_and_spread, table
from advlib.records import book_record, record_file
from advlib.training import rate_falls

use_book_style()


@cache
def operations_per_image(arch, shape, attacked):
    network = NETWORKS[arch](shape, 10).requires_grad_(not attacked)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(2, *shape, requires_grad=attacked)).sum().backward()
    return counter.get_total_flops() / 2


def operations(plan, data):
    """Those of one teacher, two attacks and two students."""
    passes = [
        (plan["arch"], False, plan["teacher"]["epochs"]),
        (plan["arch"], True, 2 * plan["attack"]["steps"]),
        (plan["student_arch"], False, 2 * plan["student"]["epochs"]),
    ]
    shape = tuple(data["shape"])
    return data["train"] * sum(n * operations_per_image(a, shape, on) for a, on, n in passes)


def planned_operations(dataset, recipe="paper"):
    count, *shape = (50_000, 3, 32, 32) if dataset == "cifar10" else (60_000, 1, 28, 28)
    plan = make_plan(Settings(recipe=recipe), dataset, (count, *shape))
    return operations(asdict(plan), {"train": count, "shape": shape})


# %% [markdown]
# ## Beside the published figures
#
# The table gives per cent of the clean test images, at the paper's L2 budget, with the standard deviation over seeds after ±. A row is
# named by its [recipe](../book/parameters.md#recipes), and is one student network with its plain answers unless it is in italics.
#
# - **Teacher, R and D** are accuracies. **Next** is how often student D gives the next class, as its labels told it to.
# - **Control** has R's labels, with the perturbations shuffled among the images. For `cpu` it has one seed, and `paper` has none.
# - **Fooled** is the share of R's training images to which the teacher gives their target.
# - **Cost** is the arithmetic of the teacher, both attacks and both students, as a share of the paper's.

# %% tags=["hide-input"]
TITLES = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
RECORDS = {
    "mnist": {
        "paper-mnist": "`paper`",
        "paper-mnist-gpu": "`paper`, on a GPU",
        "cpu-mnist-single": "`cpu`, with one network",
        "cpu-mnist": "*`cpu`, a pair of networks*",
        "quick-mnist": "`quick`",
    },
    "fashion-mnist": {
        "paper-fashion-mnist": "`paper`",
        "cpu-fashion-mnist": "`cpu`",
        "quick-fashion-mnist": "`quick`",
    },
    "cifar10": {
        "paper-cifar10": "`paper`",
        "gpu-cifar10": "`gpu`",
        "cpu-cifar10": "`cpu`",
        "quick-cifar10": "`quick`",
        "quick-cifar10-jpeg": "`quick`, JPEG copy",
    },
}


def summary(runs, dataset):
    shares = pd.DataFrame(run["accuracy"] for run in runs).reindex(
        columns=["clean", *"RD", "shuffled"]
    )
    cost = operations(runs[0]["plan"], runs[0]["data"]) / planned_operations(dataset)
    return {
        "Teacher": f"{100 * shares['clean'].mean():.1f}",
        "R": mean_and_spread(shares["R"]),
        "D": mean_and_spread(shares["D"]),
        "Next": 100 * pd.Series(run["next_class"]["D"] for run in runs).mean(),
        "Control": 100 * shares["shuffled"].mean(),
        "Fooled": 100 * pd.Series(run["attack_success"]["R"] for run in runs).mean(),
        "Seeds": str(len(runs)),
        "Cost": f"{float(f'{100 * cost:.2g}'):g}%",
    }


rows, shown, missing = [], {}, []
for dataset, names in RECORDS.items():
    published = (f"{100 * share:.1f}" for share in published_accuracy(dataset).values())
    row = dict(zip(["Teacher", "R", "D"], published, strict=True)) | {"Seeds": "1", "Cost": "100%"}
    rows.append({"Run": f"**{TITLES[dataset]}**, published"} | row)
    for name, label in names.items():
        if not record_file(name).is_file():
            missing.append(name)
            continue
        runs, shown[name] = book_record(name)["runs"], f"{TITLES[dataset]}, {label}"
        rows.append({"Run": label} | summary(runs, dataset))
columns = ["Run", "Teacher", "R", "D", "Next", "Control", "Fooled", "Seeds", "Cost"]
table(
    pd.DataFrame(rows)[columns], {"Next": ".0f", "Control": ".1f", "Fooled": ".0f"}, markdown=True
)

# %% tags=["remove-input"]
print(f"Not run: {', '.join(missing) or 'none'}.")
print("For CIFAR-10, Ilyas et al. report {U:.1%} with U and {D:.1%} with D.".format(**ILYAS_ET_AL))

# %% [markdown]
# Every control is far below the 10% of guessing, so it is the perturbations that teach. Student D is the harder test, and it passes only in part.
# It beats guessing in every row, but only MNIST's single `cpu` network gives the true class clearly more often than the next one. Ilyas et al. train a ResNet-50, and
# their random targets U include the true class, which makes them easier than R.
#
# ## The paper's recipe on MNIST
#
# The row `paper` is one run of [the authors' program](../book/parameters.md#the-authors-program) at its full size: 60,000 images, 100 steps of the attack, and 100 epochs
# for each network. It ran on a CPU, in `bfloat16` where they use `float16`. Its teacher is as accurate as theirs, but both students end lower, and their curves show where they part
# from the published ones (record `paper-mnist`).

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The three networks of the paper's recipe on MNIST, after each epoch. Student R collapses in epoch 49 and does not regain its accuracy. Student D stops gaining when its rate falls, after epoch 44. Each row of panels shares its scale."}, "image": {"alt": "Six panels, of clean test accuracy above and training loss below, for the teacher and the students R and D. The teacher meets the published line. Student R runs just below it, drops to chance for one epoch, and settles lower. Student D climbs to about 31 per cent and stays there, below the published line."}}
(in_full,) = book_record("paper-mnist")["runs"]
ROLES = {"clean": "teacher", "R": "student R", "D": "student D"}

figure, panels = plt.subplots(2, 3, figsize=(7, 4.8), sharex=True, sharey="row")
for (above, below), (name, title) in zip(panels.T, ROLES.items(), strict=True):
    curve = in_full["curves"][name]
    first_fall = rate_falls(curve["loss"])[0]
    epochs = 1 + np.arange(len(curve["loss"]))
    ours = above.plot(epochs, 100 * np.array(curve["accuracy"]), color=BLUE)[0]
    theirs = above.axhline(100 * published_accuracy("mnist")[name], color="k", ls="--", lw=1)
    below.semilogy(epochs, curve["loss"], color=BLUE)
    for axes in (above, below):
        fall = axes.axvline(first_fall, color="0.5", ls=":")
    above.set(title=title, ylim=(0, 104))
    below.set(xlabel="epoch")
panels[0, 0].set_ylabel("accuracy (%)")
panels[1, 0].set_ylabel("training loss")
labels = ["our run", "published, at the end", "the rate first falls"]
figure.legend([ours, theirs, fall], labels, loc="outside lower center", ncols=3)
plt.show()

# %% [markdown]
# **Student R collapses half way.** It averages 90% over epochs 39 to 48. In epoch 49 its loss jumps seventyfold, and it has to learn again. The schedule lowers the rate whenever
# eleven epochs bring no new lowest loss, and the loss never returns to its earlier lowest. So the rate falls five times, and the student comes to rest at 87%, before it has
# recovered.
#
# **Student D stops early.** Over epochs 35 to 44 it averages 32%, much as the published one does. Then its rate falls, and it gains no more. The published student goes on
# climbing, and its curve grows quiet only near epoch 87, as it would if its rate fell there.
#
# Both look like accidents of training, but there is a simpler explanation. Our teacher is another network than theirs, and its perturbations may teach less. One run cannot tell
# the two apart, so we ask what other students learn from the same perturbations.
#
# ### Student R: the perturbations or the training?
#
# We keep R's perturbed set, and train two more students from other initial weights and on other batches (record `paper-mnist-seeds`). If the set were at fault, they too would
# end near 87%.


# %% tags=["hide-input"] mystnb={"figure": {"caption": "Three students R of one perturbed set, after each epoch. Seed 0 is the student of the table. Each collapses once, and a dot marks the first fall of its rate. The lower its loss is by then, the more accurate it ends. The accuracy axis starts at 60%."}, "image": {"alt": "Two panels, of clean test accuracy and of training loss. Three loss curves fall together, and each jumps up once. Seed 1 recovers and ends near the published accuracy, seed 0 ends lower, and seed 2 lowest."}}
def plot_students(student, runs, lowest, highest):
    figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.7))
    for (label, run), colour in zip(runs.items(), (BLUE, GREEN, ORANGE), strict=False):
        epochs = 1 + np.arange(len(run["loss"]))
        left.plot(epochs, 100 * np.array(run["accuracy"]), color=colour, label=label)
        right.semilogy(epochs, run["loss"], color=colour)
        fall = run.get("fall") or rate_falls(run["loss"])[0]
        right.plot(fall, run["loss"][fall - 1], "o", color=colour, mec="k", zorder=3)
    published = 100 * published_accuracy("mnist")[student]
    left.axhline(published, color="k", ls="--", lw=1, label="published")
    left.set(xlabel="epoch", ylabel="accuracy (%)", ylim=(lowest, highest))
    right.set(xlabel="epoch", ylabel="training loss")
    figure.legend(loc="outside lower center", ncols=4)
    plt.show()


others = {f"seed {run['seed']}": run for run in book_record("paper-mnist-seeds")["runs"]}
plot_students("R", {"seed 0": in_full["curves"]["R"]} | others, 60, 100)

# %% [markdown]
# **It is the training.** Seed 1 ends at 92%, within a point of the published student, and seed 2 at 78%. The same perturbations thus give results fifteen points apart, which is over twice the distance
# between our row and the published one. The table keeps seed 0, since to show the best of three would be to choose on the test images.
#
# All three students average about 90% over the ten epochs before they collapse, and they differ in how long they have to recover. Seed 1 keeps its rate for ten more epochs, and fits its labels
# again. Seeds 0 and 2 keep it for only five and four. In your own runs of this recipe, look at the curve of the loss before you trust the last accuracy, and train more than one student.
#
# We do not know why all three collapse. The published student R does not in L2, though its counterpart in L∞ does, near epoch 45. Precision may play a part, since training in `float16` skips a step whose
# gradient overflows, and training in `bfloat16` does not. We have not run the recipe in `float16`.
#
# ### Student D: did its rate fall too early?
#
# We train D again from the same weights and on the same batches, but hold its rate until epoch 87 (record `paper-mnist-late-fall`). If the early fall were the whole cause, it would
# end within three points of the published student. If the perturbations taught less, it would stay near 32%.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Student D, after each epoch, with the schedule and with a rate that is held until epoch 87. A dot marks the first fall of each rate. The two runs are identical up to epoch 44, and the later fall gains three points."}, "image": {"alt": "Two panels, of clean test accuracy and of training loss. One curve settles at 31 per cent after epoch 44. The other wavers about 33 per cent until epoch 87, and settles at 34. Both end below the published line."}}
(held,) = book_record("paper-mnist-late-fall")["runs"]
plot_students("D", {"by the schedule": in_full["curves"]["D"], "rate held": held}, 0, 50)

# %% [markdown]
# **The early fall is only part of the cause.** The student ends at 34%, three points higher than before and still four below the published one. Nor does it go on climbing as that one does:
# it averages 33% over epochs 45 to 87.
#
# ### Student D: the seed or the teacher?
#
# We change one of them at a time. As we did for R, we first keep the perturbed set and train a student from other initial weights and on other batches (record `paper-mnist-d-student`).
# Then we keep those weights and batches, and take the perturbations from a second teacher, which differs from the first only in its seed (record `paper-mnist-d-teacher`).

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Three students D, after each epoch. Seed 0 is the student of the table. A dot marks the first fall of each rate. Seed 1 ends lower on the same perturbed set, and lower again on the set of a second teacher."}, "image": {"alt": "Two panels, of clean test accuracy and of training loss. Seed 0 settles at 31 per cent, seed 1 at 27, and seed 1 with a second teacher at 18. All end below the published line."}}
(reseeded,) = book_record("paper-mnist-d-student")["runs"]
(second,) = book_record("paper-mnist-d-teacher")["runs"]
students = {
    "seed 0": in_full["curves"]["D"],
    "seed 1": reseeded,
    "seed 1, second teacher": second["curves"]["D"],
}
plot_students("D", students, 0, 50)

# %% [markdown]
# **Both matter.** The student's seed takes D from 31% to 27%, and the second teacher takes it on to 18%. That last student's rate falls earlier, but it is already behind by then: over
# epochs 34 to 43, before either rate has fallen, seed 1 averages 26% with the first teacher and 18% with the second. The usual scores give no warning of this. Both teachers classify over 99.4% of the test images correctly, and the attack
# fools them on 32% and 31% of the training images.
#
# So the same recipe gives results thirteen points apart, which is nearly twice the distance between our row and the published one. The published teacher may simply teach better than either of ours, but
# two teachers cannot show that, and all four of our students end at least four points below the published one. Nor have we tested the [remaining differences from the authors' program](../book/parameters.md#the-authors-program), such as its
# precision, and its choice of the teacher's best epoch where we take the last.
#
# When you compare two methods by their students D, train several teachers as well as several students.
#
# ## The gap on CIFAR-10: size or method?
#
# The paper's run on CIFAR-10 differs from ours in two ways. It spends thousands of times our arithmetic, and it uses another method: ordinary
# networks where ours whiten their input, a longer attack, and students that see cropped images. We change each in turn.
#
# ### Would more arithmetic close the gap?
#
# We keep our method, and run `quick` for one and two epochs, and `cpu` for fifteen, with attacks to match. We also
# swap their parts, to grow the teacher and the student one at a time (record `scales-cifar10`).

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Clean test accuracy on CIFAR-10 against arithmetic, at an L2 budget of 0.5. Each point is one seed. The dashed line extrapolates from quick, cpu and the longest run, and falls short of the published star."}, "image": {"alt": "Two panels, for students R and D. Our points level off at the left, and a dashed line passes below a star at the far right."}}
one, two, teacher_grown, student_grown, longest = book_record("scales-cifar10")["runs"]
quick, cpu = (book_record(f"{recipe}-cifar10")["runs"] for recipe in ("quick", "cpu"))
costs = {recipe: planned_operations("cifar10", recipe) for recipe in ("quick", "cpu")}
paper = planned_operations("cifar10")


def points(student, *runs):
    return np.array(
        [(operations(r["plan"], r["data"]), 100 * r["accuracy"][student]) for r in runs]
    ).T


figure, panels = plt.subplots(1, 2, figsize=(7, 3.7), sharey=True)
for axes, student in zip(panels, "RD", strict=True):
    x, y = points(student, *quick, *cpu, longest)
    axes.semilogx(
        *points(student, one, two, *quick, *cpu, longest), "o", color=BLUE, ms=4, label="both grown"
    )
    axes.plot(*points(student, student_grown), "^", color=GREEN, label="student grown")
    axes.plot(*points(student, teacher_grown), "v", color=ORANGE, label="teacher grown")
    line, ends = np.polyfit(np.log(x), y, 1), [x.min(), paper]
    axes.plot(ends, np.polyval(line, np.log(ends)), "--", color=BLUE, lw=1, label="extrapolation")
    axes.plot(paper, 100 * published_accuracy("cifar10")[student], "k*", ms=10, label="published")
    for name, at in costs.items():
        axes.axvline(at, color="0.85", lw=1, zorder=0)
        axes.annotate(name, (at, 90), rotation=90, ha="right", va="top", fontsize="small")
    axes.set(title=f"student {student}", xlabel="floating-point operations", ylim=(0, 90))
panels[0].set_ylabel("accuracy (%)")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()

# %% [markdown]
# **With our networks, probably not.** Nine times the arithmetic of `quick` adds about three points to R and to D. A larger
# teacher is more accurate and is fooled more often, but it teaches no better. A deeper student gains two to five points of R
# under either teacher, on the test images and on validation images alike (record `sizes-cifar10-validation`).
#
# ### Would the paper's method?
#
# Now we keep the size small, and move towards the paper's method. The student is a ResNet-20 on whitened patches, with under a hundredth of the
# weights of the paper's network, and it trains for 30 epochs on cropped and mirrored images with random wrong targets. Its teacher is either
# the whitening network of `cpu` or an ordinary ResNet-20. The attack is either 20 of our [shrinking steps](attack.ipynb) or the authors' 100 steps of one size. Every
# network here learns from 40,000 training images, and is scored on the other 10,000 (record `gap-cifar10`).

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Accuracy of student R on clean validation images of CIFAR-10, after each epoch, at an L2 budget of 0.5. Each curve is one seed, and the student is the same ResNet-20 on whitened patches in all. Only an ordinary teacher under the authors' attack takes it beyond the recipe cpu."}, "image": {"alt": "Two panels of rising curves. With a whitening teacher both attacks end near 40 per cent. With an ordinary teacher our attack ends below the line of the recipe cpu, and the authors' attack above it."}}
TEACHERS = {"cpu": "Whitening", "resnet-20": "Ordinary", "public": "Public"}
ATTACKS = {"pgd": "ours", "kumano": "the authors'"}
gap = book_record("gap-cifar10")["runs"]
*_, cpu_on_validation = book_record("sizes-cifar10-validation")["runs"]

figure, panels = plt.subplots(1, 2, figsize=(7, 3.7), sharey=True)
for axes, teacher in zip(panels, ("cpu", "resnet-20"), strict=True):
    for run in (run for run in gap if run["case"]["teacher"] == teacher):
        curve = 100 * np.array(run["accuracies"])
        axes.plot(
            1 + np.arange(len(curve)), curve, label=f"attack: {ATTACKS[run['case']['method']]}"
        )
    axes.axhline(100 * cpu_on_validation["accuracy"]["R"], color="0.5", ls=":", label="recipe cpu")
    axes.axhline(
        100 * published_accuracy("cifar10")["R"], color="k", ls="--", label="published, on test"
    )
    axes.set(title=f"{TEACHERS[teacher].lower()} teacher", xlabel="epoch", ylim=(0, 90))
panels[0].set_ylabel("accuracy (%)")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
plt.show()

# %% [markdown]
# The table gives the last epoch of these four runs, and of four more. Those take a public ResNet-20, [trained by Idelbayev](../book/bibliography.md#data), as the
# teacher. It has seen our validation images, so compare its rows only with each other. Two of them also change the usual student.


# %% tags=["hide-input"]
def student_of(case):
    if case["student"] == "resnet-20":
        return "No whitening"
    return "No crops or mirrors" if case["augment"] == "none" else "Usual"


cases = pd.DataFrame(
    {
        "Teacher": TEACHERS[run["case"]["teacher"]],
        "Attack": ATTACKS[run["case"]["method"]].capitalize(),
        "Student": student_of(run["case"]),
        "R": 100 * run["accuracies"][-1],
        "Fooled": 100 * run["fooled"],
    }
    for run in gap
)
table(cases, ".1f")

# %% [markdown]
# **In part, and it takes the teacher and the attack together.** With an ordinary teacher and the authors' attack, the student reaches 61%, where `cpu` reaches 52%
# on the same images and the paper 77% on the test images. The recipe `gpu` is this run. Take away either ingredient and the student falls below `cpu`. The ordinary teacher
# is fooled on over 99% of the images by both attacks, so an attack's success does not tell how well its perturbations teach. Crops and mirrors matter
# much less, and add about three points. Each row is one seed, and the accuracy moves by a few points between late epochs, so only the large differences are evidence.
#
# ### Would the paper's long training?
#
# The student without whitening has not begun to fit its labels after 30 epochs, but neither has the published one, which stays below chance for about 90.
# So we give a plain ResNet-20 the paper's whole training: 200 epochs, at a rate that falls tenfold whenever the loss stalls. It learns from the public teacher
# under the authors' attack (record `long-cifar10`), and we draw it beside the usual student of that teacher and attack.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Student R of the public ResNet-20 under the authors' attack, after each epoch, with one seed for each curve. The plain student learns abruptly, after 160 epochs below chance, and ends short of where the whitened one stands after 30. The dotted line marks the fall of the plain student's rate."}, "image": {"alt": "Two panels, of training loss and of accuracy on clean validation images. The whitened student's loss falls and its accuracy rises from about epoch 10. The plain student's curves are flat until epoch 160, and then its loss drops and its accuracy climbs to about 55 per cent."}}
(plain,) = book_record("long-cifar10")["runs"]
whitened = next(run for run in gap if run["case"]["teacher"] == "public")

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.7))
for run, label in ((whitened, "whitened student"), (plain, "plain student")):
    epochs = 1 + np.arange(len(run["losses"]))
    left.plot(epochs, run["losses"], label=label)
    right.plot(epochs, 100 * np.array(run["accuracies"]))
for epoch in rate_falls(plain["losses"]):
    left.axvline(epoch, color="0.5", ls=":", label="the rate falls")
right.axhline(10, color="0.7", lw=1, label="chance")
right.axhline(
    100 * published_accuracy("cifar10")["R"], color="k", ls="--", label="published, on test"
)
left.set(xlabel="epoch", ylabel="training loss", ylim=(0, None))
right.set(xlabel="epoch", ylabel="accuracy (%)", ylim=(0, 90))
figure.legend(loc="outside lower center", ncols=3)
plt.show()

# %% [markdown]
# **It replaces the whitening, but at this size it does not close the gap.** For 160 epochs the loss stays near $\ln 10$, which is that of guessing, and the
# student is right on fewer clean images than a guess would be. Then it finds the perturbations. Within twenty epochs its loss falls by over two thirds,
# and its accuracy on the validation images ends at 54%. An ordinary network thus shows the paper's effect, with the long delay of the published curve, and whitening is a short cut that the
# effect does not need.
#
# The whitened student reaches 63% in 30 epochs, at a rate that rises and falls once, so these 200 epochs have gained nothing over it. The plain student has not
# settled, however. Its loss is still falling, and its accuracy ranges from 43% to 59% over the last ten epochs. It had under 40 epochs left once it began to learn,
# where the published student had over 100. That one wanders near 70% for most of them, and gains its last points in one late step, as it would if its rate fell. Ours
# never reaches a second fall, so it might gain from training beyond the paper's 200 epochs.
#
# Of the gap between `cpu` and the paper, then, the teacher and the attack explain about a third. More arithmetic in our own method closes little of it, and the
# paper's 200 epochs are not enough for a small student. The remaining 16 points may need the paper's networks, which have over a hundred times the weights, or
# still longer training. We have tried neither.
#
# ## How our recipes differ from the paper's
#
# The recipe `paper` is [the authors' program](../book/parameters.md#the-authors-program). In `quick` and `cpu`
# we keep the paper's budgets, targets and cross-entropy loss, and make one perturbed copy of each image. Every student starts from scratch, and is scored
# after its last epoch. The rest of the paper's Appendix C we change, to save arithmetic.
#
# | | The paper | `quick` | `cpu` |
# | --- | --- | --- | --- |
# | Networks for grey images | One convolutional network for both roles | One MLP for both | Two different convolutional networks, on whitened patches |
# | Their augmentation | None | None | Shifts for the students, and for MNIST's teacher |
# | Networks for CIFAR-10 | WideResNet-28-10 | Four convolutions, on [whitened patches](photographs.ipynb#what-the-student-needs) | Seven convolutions, on whitened patches |
# | Their augmentation | Crops and mirrors | Shifts and mirrors for the teacher, and noise for the students | As `quick` |
# | Training | 100 or 200 epochs, with a rate that drops at each plateau | 4 to 30 epochs, with a rate that rises and falls, and tuned weight decay | 3 to 12 epochs, likewise |
# | Attack | 100 steps of one size | 3 or 10 [shrinking steps](attack.ipynb) | 4 or 5 shrinking steps |
#
# So a row above the published figure is no like-for-like gain.
#
# ## Other ways to answer
#
# On MNIST, `cpu` trains a pair of networks and adds their logits, with the shares 1/4 and 3/4. The row with one network trains the second alone. A student of photographs can also change how it answers.
# *Muting* multiplies each whitened coordinate of variance $s$ by $s/(s + 0.003)$, which removes the faintest directions. With *four views*, it also averages its
# logits over the image, its mirror, and a copy of each that is shifted by a pixel. The network `patchnet-deep-student` does both. They cost our students much of R, and hardly move D.

# %% tags=["hide-input"]
ways = pd.DataFrame(
    {"Answers of `cpu`": f"{TITLES[dataset]}, {way}", "Student": student, "accuracy": found["true"]}
    for dataset in ("mnist", "cifar10")
    for run in book_record(f"cpu-{dataset}")["runs"]
    for student, others in run["other_answers"].items()
    for way, found in ({"as trained": {"true": run["accuracy"][student]}} | others).items()
)
ways = ways.pivot_table("accuracy", "Answers of `cpu`", "Student", mean_and_spread, sort=False)
table(ways, markdown=True)

# %% [markdown]
# ## Accuracy against the budget
#
# How large must a perturbation be before it teaches? We ask this of `quick`, on the sample of 5,000 digits.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Clean test accuracy of MLPs on the digit sample, against the L2 budget. With no budget both students are below chance. R rises first, since its pictures mislead it less. D needs a larger budget before its perturbations outweigh its pictures. Bars are 95% intervals over five seeds, and most are smaller than their markers."}, "image": {"alt": "Accuracy of students R and D rising with the L2 budget from 0 to 4, below the flat line of the teacher."}}
budgets = recorded_table("budgets")
plot_sweep(budgets)
plt.show()

# %% [markdown]
# ## On a GPU
#
# The GPU tests have passed on an NVIDIA H200, at commit 03bd6f3 and with torch 2.11. The runs of the record `gap-cifar10` were made on that and on an H100, several at a
# time. [`make gpu`](../book/contributing.md#gpus) adds two rows to the first table, MNIST by `paper` and CIFAR-10 by `gpu`, and reports its timings here.

# %% tags=["hide-input"]
if record_file("gpu-jobs").is_file():
    jobs = book_record("gpu-jobs")
    print(f"On one {jobs['gpu']}:")
    for name, job in jobs["jobs"].items():
        print(f"The job {name} has the status {job['status']}.", job["last_line"])
else:
    print("No timing has been recorded on a GPU.")

if record_file("pgd-benchmark-gpu").is_file():
    for arch, found in book_record("pgd-benchmark-gpu")["networks"].items():
        times = {name: time["median"] for name, time in found["l2"]["seconds"].items()}
        peer = "torchattacks PGD" if "torchattacks PGD" in times else "textbook PGD"
        gains = (f"{times[peer] / t:.1f} for {n}" for n, t in times.items() if "advlib" in n)
        print(f"On {arch} in L2, a step's speed-up over {peer} is {'; '.join(gains)}.")

if record_file("gpu-scales").is_file():
    for run in book_record("gpu-scales")["runs"]:
        shares = ", ".join(f"{n} {100 * a:.1f}" for n, a in run["accuracy"].items())
        seconds = sum(run["timings"][stage] for stage in run["stages"])
        print(
            "On {dataset}, {recipe}".format(**run["settings"]), f"takes {seconds:.0f} s: {shares}."
        )

# %% [markdown]
# ## Limits
#
# The published values are last-epoch accuracies of single runs, which we read to about one point from the curves in the
# [authors' repository](https://github.com/s-kumano/learning-from-adversarial-perturbations). The cost counts convolutions and matrix products. The dashed line extends one decade of arithmetic over three more, so it is only a rough guide. Rounding alone can move R by a few points.
#
# The recipes were tuned on validation images, but some are not the first that we scored on the test images. MNIST's pair got its unequal shares after equal
# ones had fallen short of the published D. On CIFAR-10, `quick` and `cpu` follow designs that were scored on a [JPEG copy](../book/bibliography.md#data) of its test
# images, and one of those once on the originals.
#
# ## Where the records come from
#
# `python -m studies NAME` [makes a record](../book/figures.md#the-records), and so fills in a row that has not been run. The JPEG copy belongs in
# `data/cifar10-jpeg/`. Minutes are the median clock time for the teacher, one attack and student R, on two threads for
# `paper`, and otherwise on the GPU or on one thread of a busy machine. Those machines differed in speed by a factor of about two.

# %% tags=["hide-input"]
sources = {}
for name, label in (shown | {"budgets": "Against the budget"}).items():
    record = book_record(name)
    timings = pd.DataFrame(run["timings"] for run in record["runs"])
    seconds = timings[["teacher", "attack R", "student R"]].sum(axis=1).median()
    sources[label] = {
        "Minutes": f"{seconds / 60:.1f}",
        "Made by": "; ".join(
            [
                f"`{record['command']}`"
                + f"; recorded at commit {record['commit']}" * bool(record["commit"]),
                record["runs"][0]["hardware"]["gpu"] or record["hardware"],
                record["date"],
            ]
        ),
    }
table(pd.DataFrame.from_dict(sources, orient="index"), markdown=True)
