# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The attack, and how to make it fast
#
# The paper's attack takes 100 forward and backward passes for every image, and every sweep pays
# that again. Are a hundred needed?
#
# Projected gradient descent (PGD) looks for the perturbation $\delta$ that raises a loss most, or
# lowers the loss of a target, while $\|\delta\| \le \varepsilon$ and $x + \delta$ stays an image.
# It repeats two moves: step along the gradient, then return to the allowed set. The network's own
# passes set the price of a step, so the way to save time is to waste no step. `advlib.pgd` differs
# from the textbook in how it returns, how it steps and which loss it follows. We take these in
# turn, and measure what they save. Then we ask what more it takes to measure a network's risk.

# %% tags=["parameters", "hide-input"]
seed = 0

# %% tags=["hide-cell"]
from advlib.presentation.parameters import refuse_unknown_parameters

refuse_unknown_parameters(globals())

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter
from scipy import optimize, stats

from advlib import checks, empirical_risks, pgd
from advlib.attacks.affine import affine_layer
from advlib.attacks.norms import project_l2, project_l2_in_turn
from advlib.classifier import predict
from advlib.data import load_data
from advlib.experiments.collect import recorded_table
from advlib.presentation.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, use_book_style
from advlib.presentation.tables import mean_and_spread, table
from advlib.records import book_record

rng = np.random.default_rng(checks.integer("seed", seed, minimum=0))
use_book_style()

# %% [markdown]
# ## Returning to the ball and the box
#
# A step lands on some $v$. The textbook shrinks $v$ onto the L2 ball, and then clips it to the box
# of valid pixels. But clipping shortens it again, so part of the budget goes unspent. On a digit,
# where most pixels are black and cannot get darker, that part is large.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Two ways back from a step $v$, for two pixels and an L2 budget of 1. The allowed changes are the shaded part of the disc. Shrinking and then clipping ends inside it, short of the budget. The nearest allowed point is in the corner. It is the clipped image of a point further along the same ray."}, "image": {"alt": "A disc cut by a horizontal wall, a point outside it, and the two points to which the two projections send it."}}
v, wall = torch.tensor([[1.15, -1.25]]), -0.35
room = torch.tensor([[-2.0, wall]]), torch.tensor([[2.0, 2.0]])
exact, in_turn = (project(v, 1.0, room)[0].numpy() for project in (project_l2, project_l2_in_turn))
v = v[0].numpy()

_, axes = plt.subplots(figsize=(5.6, 3.8))
circle = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
axes.plot(circle.real, circle.imag, color=GREY, linewidth=1)
axes.fill(circle.real, circle.imag.clip(wall), color=SKY, alpha=0.3, label="allowed")
axes.axhline(wall, color="black", linewidth=1, label="edge of the box")
axes.plot([0, v[0]], [0, v[1]], ":o", color=GREY, label="from 0 to v")
for end, colour, name in ((in_turn, ORANGE, "shrink, then clip"), (exact, BLUE, "nearest point")):
    axes.plot(*np.c_[v * end[0] / v[0], end], "-o", color=colour, markevery=[1], label=name)
axes.set(aspect="equal", xlabel="change in pixel 1", ylabel="change in pixel 2")
axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()

# %% [markdown]
# Write the box as $l_j \le \delta_j \le u_j$, where $l_j \le 0 \le u_j$ because $x$ itself is an
# image. Let $\operatorname{clip}$ move each coordinate to the nearest point of its interval.
#
# > **Proposition P.1.** The point of the ball and the box that is nearest to $v$ is
# > $\operatorname{clip}(s v)$, where $s$ is the largest number in $(0, 1]$ with
# > $\|\operatorname{clip}(s v)\| \le \varepsilon$.
#
# **Derivation.** Put a price $\nu \ge 0$ on length, and minimise over the box alone:
#
# $$
# \begin{aligned}
# &\|\delta - v\|^2 + \nu \|\delta\|^2 \\
# &\quad = \sum_j \bigl[(\delta_j - v_j)^2 + \nu \delta_j^2\bigr].
# \end{aligned}
# $$
#
# Each term is a parabola in one coordinate, with its lowest point at $v_j/(1 + \nu)$. On an
# interval, a parabola is least at the point nearest to that. So the minimiser is
# $\delta^* = \operatorname{clip}(s v)$ with $s = 1/(1 + \nu)$.
#
# Its length grows continuously with $s$, from 0. For the $s$ of Proposition P.1, then, either
# $\nu = 0$ or $\|\delta^*\| = \varepsilon$. In both cases $\nu \|\delta^*\|^2 = \nu \varepsilon^2$,
# and any allowed $\delta$ has
#
# $$
# \begin{aligned}
# \|\delta - v\|^2
# &\ge \|\delta^* - v\|^2 + \nu \bigl(\varepsilon^2 - \|\delta\|^2\bigr) \\
# &\ge \|\delta^* - v\|^2. \qquad \square
# \end{aligned}
# $$
#
# **Finding $s$.** Let $r_j$ be the room that coordinate $j$ has in the direction of $v_j$. With
# $t = s^2$,
#
# $$
# \|\operatorname{clip}(s v)\|^2 = \sum_j \min\bigl(t v_j^2,\; r_j^2\bigr).
# $$
#
# This is increasing, concave and piecewise linear in $t$. A concave function lies below its
# tangents, so Newton's method from $t = 0$ never passes the root: every round is within the budget.
# Once a round starts on the root's own linear piece, it lands on the root exactly. advlib takes
# five rounds, since testing for convergence would make the host wait for a GPU. That is enough
# for steps like those below. If a $v$ needs more, the result is still allowed, but a little short.
#
# For L∞ none of this is needed: the ball is a box too, and clipping is exact.
#
# **The check.** A general solver for constrained problems knows nothing of the formula.

# %%
x = rng.uniform(size=60) * (rng.uniform(size=60) < 0.3)  # mostly black, like a digit
eps, v = 1.5, rng.normal(size=60)
v *= 3 * eps / np.linalg.norm(v)  # as far out as the attack ever steps

solved = optimize.minimize(
    lambda delta: (np.sum((delta - v) ** 2), 2 * (delta - v)),
    np.zeros(60),
    jac=True,
    bounds=optimize.Bounds(-x, 1 - x),
    constraints={"type": "ineq", "fun": lambda d: eps**2 - d @ d, "jac": lambda d: -2 * d},
    method="SLSQP",
    tol=1e-12,
).x

room = torch.tensor(-x), torch.tensor(1 - x)
exact = project_l2(torch.tensor(v[None]), eps, room)[0].numpy()
in_turn = project_l2_in_turn(torch.tensor(v[None]), eps, room)[0].numpy()
# The solver stops on the squared distance, so its point is good to about the root of tol.
assert np.linalg.norm(exact - solved) < 1e-5
assert np.linalg.norm(in_turn - solved) > 0.1  # the textbook's is not the nearest point
spent = [np.linalg.norm(delta) / eps for delta in (exact, in_turn)]
print(f"The nearest point spends {spent[0]:.2f} of the budget, and the textbook's {spent[1]:.2f}.")

# %% [markdown]
# ## Long steps first
#
# The paper's step is $\varepsilon/5$, so five steps pass before the attack can even reach the edge
# of the ball. Yet if the network were linear and there were no box, one step of $\varepsilon$ would
# end the search. Near an image a network is roughly linear, so advlib starts long and then refines.
# Of $K$ steps, number $i = 0, \dots, K - 1$ has length
#
# $$
# 2 \varepsilon \, (1 - i/K).
# $$
#
# Each norm then gets the kind of momentum that helped it on validation images. This is tuning, and
# comes with no theorem.
#
# - **L2** iterates creep steadily around the sphere. So from the second step on, the new iterate
#   goes on by $0.8 \sqrt{1 - (i + 1)/K}$ times the move between the last two projected points,
#   and is brought back into the allowed set.
# - **L∞** steps take the gradient's signs, which flicker. So the signs are those of a running sum
#   of unit gradients, in which the past is halved at each step.
#
# Long steps can overshoot, so each image keeps its best iterate, and $x$ itself is one of them.
# An iterate that fools the network beats one that does not, and after that the loss decides.
# Passing a `step_size` gives the paper's attack: constant steps, no momentum, and the textbook's
# projection. A plain call takes 20 steps unless told otherwise, and the experiments take 10.
#
# ## A loss that cannot saturate
#
# With logits $f_j$ and label $y$, the cross-entropy is
#
# $$
# \begin{gathered}
# \ell = \log \sum_j e^{f_j} - f_y = \log(1 + e^M), \\
# M = \log \sum_{j \ne y} e^{f_j} - f_y.
# \end{gathered}
# $$
#
# So $\nabla \ell = \nabla M / (1 + e^{-M})$. For a confident network, $M$ is very negative and that
# factor rounds to zero. The attack then stands still, and the network looks robust when it is not.
# But $\ell$ rises with $M$, so both have the same best iterate, and their gradients have the same
# direction. PGD uses only the direction, so advlib follows $M$.
#
# Take the logits $(0, w^\top x)$ with $w = (300, 400)$. From $x = (0.5, 0.5)$ with
# $\varepsilon = 0.1$, the best attack is plainly $x - \varepsilon w/\|w\| = (0.44, 0.42)$.

# %%
model = torch.nn.Linear(2, 2, bias=False)
model.weight.data = torch.tensor([[0.0, 0.0], [300.0, 400.0]])
x, y = torch.tensor([[0.5, 0.5]], requires_grad=True), torch.tensor([1])

(gradient,) = torch.autograd.grad(F.cross_entropy(model(x), y), x)
found = pgd(model, x, y, eps=0.1)
assert not gradient.any() and torch.allclose(found, torch.tensor([[0.44, 0.42]]))
print(f"The cross-entropy's gradient has length {gradient.norm():g}.")
print("pgd finds ({:.2f}, {:.2f}).".format(*found[0]))

# %% [markdown]
# ## Beside its peers
#
# How much time does all this save? We ran advlib,
# [torchattacks](https://github.com/Harry24k/adversarial-attacks-pytorch),
# [Foolbox](https://github.com/bethgelab/foolbox) and
# [ART](https://github.com/Trusted-AI/adversarial-robustness-toolbox) in one process, on the same
# weights, test images, random targets, budgets and threads. Each got the best of three batch sizes.
# Every output was scored in float32, by the mean cross-entropy of its target and the share of
# targets reached. The goal is the paper's attack, 100 steps of $\varepsilon/5$, as the fastest
# library runs it. An attack *matches* it if it does as well on both scores.
#
# APGD, by Croce and Hein, is the peers' adaptive attack. Both versions normally return the clean
# image when they fail, which would flatter us, so we keep their iterates. torchattacks' APGD has no
# targeted mode, so it gets a wrapped network whose untargeted loss falls as the target's $M$ rises.
#
# **In this record, only advlib had its number of steps searched.** The peers ran 5, 10 and 20
# steps, and their plain PGDs kept the paper's step size, which suits a long run. So the record
# compares advlib with the paper's attack, and not with the best that each library can do. It comes
# from one CPU and few images, and times advlib as of the commit that it names.

# %% tags=["hide-input"]
record = book_record("pgd-benchmark")
networks, NORMS = record["networks"], {"l2": "L2", "linf": "L∞"}
PLAIN, TUNED = "advlib", "advlib, tuned copy"
trained = {arch: found for arch, found in networks.items() if "curves" in found["l2"]}
points = [p for f in trained.values() for n in NORMS for c in f[n]["curves"].values() for p in c]
assert all(point["feasible"] for point in points)

versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
print(
    f"Commit {record['commit']}, on {record['machine']['threads']} threads of {record['hardware']}."
)
print(f"The libraries were {versions}.")
print(f"All {len(points)} outputs lie in the ball and the box.")

# %% tags=["hide-input"]
DATA = {"mnist": "MNIST", "cifar10-jpeg": "CIFAR-10 (JPEG)", "random pixels": "random pixels"}
rows = {
    arch: {
        "Images": f"{found['images']} of {DATA[found['data']]}",
        "Accuracy": found["accuracy"],
        "Budgets, L2 and L∞": ", ".join(f"{found[norm]['eps']:.3g}" for norm in NORMS),
    }
    for arch, found in networks.items()
}
table(pd.DataFrame.from_dict(rows, orient="index").rename_axis("Network"))

# %% [markdown]
# ### The default call
#
# A plain `pgd` takes 20 steps. The table gives the time of the paper's attack, a median of three
# runs, divided by that of one such call. Beside it is the same ratio for 20 steps of the faster
# APGD that matches, with a dash if neither does.


# %% tags=["hide-input"]
def by_case(describe, cases):
    rows = {f"{a}, {NORMS[n]}": describe(found[n]) for a, found in cases.items() for n in NORMS}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Case")


def twenty_steps(case):
    peer = case["fastest_peer"]
    goal, seconds = case["curves"][peer][-1], case["seconds_to_match"][peer]["median"]
    gains = {
        name: seconds / point["seconds"]
        for name, curve in case["curves"].items()
        for point in curve
        if point["steps"] == 20
        if point["loss"] <= goal["loss"] and point["success"] >= goal["success"]
    }
    adaptive = max((gain for name, gain in gains.items() if "APGD" in name), default=np.nan)
    return {"Speed-up of advlib": gains[PLAIN], "Speed-up of APGD": adaptive}


by_default = by_case(twenty_steps, trained)
table(by_default, ".1f")

# %% [markdown]
# The default call matches the paper's attack in every case, 3 to 5 times sooner. That lead is not
# advlib's alone: in four of the six cases APGD matches too, in a similar time.
#
# ### With the fewest steps
#
# For advlib we also tried 3, 5, 7, 10 and 14 steps, and timed the first match against the paper's
# attack three times in turn. Speed-ups are ratios of medians, with the extremes in brackets. The
# count was chosen on the very images that were timed, so this is a best case. The "tuned copy" is
# what the experiments attack: `advlib.hardware.tuned_copy` folds batch norm into the convolutions
# and stores channels last.


# %% tags=["hide-input"]
def speed_up(theirs, ours, form=".1f"):
    low, high = theirs["least"] / ours["most"], theirs["most"] / ours["least"]
    return f"{theirs['median'] / ours['median']:{form}} ({low:{form}}–{high:{form}})"


def fewest_steps(case):
    times, peer = case["seconds_to_match"], case["fastest_peer"]
    return {
        "Steps": case["steps_to_match"][PLAIN],
        "Speed-up": speed_up(times[peer], times[PLAIN]),
        "With the tuned copy": speed_up(times[peer], times[TUNED]),
    }


table(by_case(fewest_steps, trained))

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The mean cross-entropy of random targets against an attack's time, on two networks for MNIST (budgets 2 in L2 and 0.2 in L∞) and `resnet` for CIFAR-10 (0.5 and 4/255). Lower and further left is better. Each marker is one timed run, so a curve can zigzag: 3 to 20 steps for advlib, and 5, 10 or 20 for the peers. The dotted line is the loss of the paper's attack, which ends at the cross. Weaker results lie above the frame."}, "image": {"alt": "Six panels of target loss against seconds, for three networks and two norms. advlib's curve lies to the left of the peers' curves."}}
STYLES = {
    PLAIN: (BLUE, "o"),
    "torchattacks PGD": (ORANGE, "s"),
    "Foolbox PGD": (RED, "^"),
    "ART PGD": (GREY, "v"),
    "torchattacks APGD": (GREEN, "D"),
    "ART APGD": (PURPLE, "P"),
}
figure, grid = plt.subplots(len(trained), 2, figsize=(7, 7.2))
for row, (arch, found) in zip(grid, trained.items(), strict=True):
    for axes, norm in zip(row, NORMS, strict=True):
        curves = {name: pd.DataFrame(curve) for name, curve in found[norm]["curves"].items()}
        for name, (colour, marker) in STYLES.items():
            axes.plot(
                "seconds", "loss", data=curves[name], color=colour, marker=marker, ms=4, label=name
            )
        goal = curves[found[norm]["fastest_peer"]].iloc[-1]
        axes.axhline(goal["loss"], color="black", linestyle=":", linewidth=1)
        axes.plot(goal["seconds"], goal["loss"], "kx", markersize=9)
        low, high = min(c["loss"].min() for c in curves.values()), curves[PLAIN]["loss"].max()
        axes.set(xscale="log", ylim=(low - 0.1 * (high - low), high + 0.4 * (high - low)))
        axes.set(title=f"{arch}, {NORMS[norm]}", xlabel="seconds", ylabel="target loss")
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 3)),
            major_formatter=FormatStrFormatter("%g"),
            minor_formatter=NullFormatter(),
        )
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()

# %% [markdown]
# ### At equal steps
#
# Here no contender has a search. Each entry is advlib's loss, and then the lowest loss of any peer.
# advlib's is the lower throughout, though it sometimes reaches one target fewer.


# %% tags=["hide-input"]
def strength(case):
    losses = {n: {p["steps"]: p["loss"] for p in c} for n, c in case["curves"].items()}
    peers = [loss for name, loss in losses.items() if not name.startswith(PLAIN)]
    pairs = {k: (losses[PLAIN][k], min(peer[k] for peer in peers)) for k in (5, 10, 20)}
    assert all(ours < theirs for ours, theirs in pairs.values())
    return {f"{k} steps": f"{ours:.3f} / {theirs:.3f}" for k, (ours, theirs) in pairs.items()}


table(by_case(strength, trained))

# %% [markdown]
# The steps themselves are no faster. These are speed-ups over the fastest library at ten steps, or
# four on `wrn-28-10`, from five runs in turn. Below 1, advlib is the slower. The last column is the
# share of a plain call that is spent outside the network's passes.


# %% tags=["hide-input"]
def step_cost(case):
    times = case["seconds"]
    libraries = [t for name, t in times.items() if not name.startswith((PLAIN, "textbook"))]
    fastest = min(libraries, key=lambda time: time["median"])
    return {
        "Speed-up": speed_up(fastest, times[PLAIN], ".2f"),
        "With the tuned copy": speed_up(fastest, times[TUNED], ".2f"),
        "Outside": case["share_outside"],
    }


table(by_case(step_cost, networks), ".2f")

# %% [markdown]
# There are two reasons. To return the best iterate, advlib must score the last one, and it tries
# the model on a few images before it starts. Those passes are enough to explain `wrn-28-10`, which
# is timed on only two images. And the loop itself passes over the pixels, about thirty times for the
# exact L2 projection alone. That vanishes beside `convnet`, but not beside the two small networks.
# So the whole gain comes from needing fewer steps.
#
# Memory does not grow with the steps or the images. Compiling made both small networks slower, so
# advlib does not use `torch.compile`.

# %% tags=["hide-input"]
for case, megabytes in networks["cnn"]["working_megabytes"].items():
    print(f"On cnn in batches of 32, a call with {case} works in {megabytes:.2f} MB.")
for arch, found in networks.items():
    if trial := found.get("compile"):
        gain = speed_up(trial["eager"], trial["compiled"], ".2f")
        print(f"Compiling {arch} takes {trial['compile_seconds']:.0f} s, for a speed-up of {gain}.")

# %% tags=["remove-cell"]
# The prose above describes this record. A new one needs a new reading.
assert record["commit"] == "b12e28cee8"
assert set(by_default["Speed-up of advlib"].round()) <= {3, 4, 5}
assert by_default["Speed-up of APGD"].count() == 4

# %% [markdown]
# ## Do students learn as well?
#
# An equal loss need not mean an equal lesson. So we ran Figure 1 on the digit sample with both
# attacks, for five seeds. Within a seed the teacher, the targets and the students' initial weights
# are the same, so the difference is paired. Accuracies are in per cent.

# %% tags=["hide-input"]
fast, slow = (
    recorded_table(name).query("eps == 2").pivot(index="seed", columns="network", values="accuracy")
    for name in ("budgets", "paper-attack")
)
rows = {}
for student in "RD":
    low, high = stats.ttest_rel(fast[student], slow[student]).confidence_interval()
    rows[student] = {
        "10 tuned steps": mean_and_spread(fast[student]),
        "The paper's 100": mean_and_spread(slow[student]),
        "95% interval of the gain": f"{100 * low:+.1f} to {100 * high:+.1f}",
    }
table(pd.DataFrame.from_dict(rows, orient="index").rename_axis("Student"))

# %% [markdown]
# D is the same under both attacks. R may lose a point or two to the fast one, and five seeds
# cannot settle whether it does. For the paper's attack, set `-p steps 100 -p step_size 0.4`.
#
# With the attack this cheap, training is the larger cost. advlib keeps the images on the device,
# stores channels last and uses torch's fused SGD step. `benchmarks/experiment.py` times an epoch
# beside a textbook loop with a `DataLoader`, and beside the forward and backward passes alone. It
# also runs a shortened experiment on ten times the data.

# %% tags=["hide-input"]
costs = book_record("experiment-benchmark")
for arch, times in costs["training"].items():
    floor = times["passes alone"]["median"] / times["advlib"]["median"]
    gain = speed_up(times["textbook"], times["advlib"], ".2f")
    print(f"On {arch} the speed-up is {gain}, and the passes alone take {floor:.2f} of an epoch.")
for count, cost in costs["growth"].items():
    print(f"A run on {count} images takes {cost['seconds']:.1f} s and {cost['megabytes']} MB.")

# %% [markdown]
# ## From an attack to a risk
#
# A network's [adversarial risk](latent_risks.ipynb#eq-2) is the share of samples that *some*
# allowed perturbation gets misclassified. Can we count those that `pgd` fools?
#
# A linear classifier $f_j(x) = w_j^\top x + b_j$ lets us check. Without a box, a perturbation
# changes the lead of the label $y$ over a rival $j$ by $(w_y - w_j)^\top \delta$. By Cauchy–Schwarz
# it can take away $\varepsilon \|w_y - w_j\|$, and no more. So the sample falls when $\varepsilon$
# exceeds
#
# $$
# \min_{j \ne y} \frac{f_y(x) - f_j(x)}{\|w_y - w_j\|}. \tag{P.2}
# $$
#
# The gradient of $M$ weighs the rivals by their logits, so it sees only the numerators. It can set
# off towards the runner-up while another class, with a longer $w_y - w_j$, is nearer. The attack
# then ends at a local maximum, and more steps do not help.
#
# So `advlib.empirical_risks` aims the same loop at one rival at a time, and climbs $f_j - f_y$.
# To keep that cheap, it spends its steps where they can still change the answer:
#
# 1. Five steps against all the classes at once fell the easy samples. A sample leaves the batch as
#    soon as it has fallen.
# 2. Each of the nine highest rivals gets three steps, and each further one, up to the 99th, a single
#    step. A rival's *progress* is the share of its deficit $f_y - f_j$ that has been made up.
# 3. The rivals that have made most progress get runs of 10, 30 and 100 steps, the longer ones from
#    random starts. Only those above 0.95 get the last eight restarts.
#
# **The check.** We fit a linear classifier to the digit sample by ridge regression, and compare
# three counts of its risk on the test images.

# %%
digits = load_data("mnist-5k")
train, x, y = digits.x_train.flatten(1).double(), digits.x_test.flatten(1).double(), digits.y_test
ridge = train.T @ train + 100 * torch.eye(784)
W = torch.linalg.solve(ridge, train.T @ F.one_hot(digits.y_train).double()).T
linear, budgets = affine_layer(W.numpy()), [0.25, 0.5, 0.75]

leads = linear(x).gather(1, y[:, None]) - linear(x)
distance = (leads / torch.cdist(W, W)[y]).scatter(1, y[:, None], torch.inf).amin(dim=1)  # Eq P.2
exact = torch.stack([distance < eps for eps in budgets])
one_run = torch.stack([predict(linear, pgd(linear, x, y, e, bounds=None)) != y for e in budgets])
risks = empirical_risks(linear, x, y, budgets, bounds=None)
assert torch.equal(risks.fell, exact)  # the very same images
assert (one_run.sum(dim=1) < exact.sum(dim=1)).all()

counts = {"Eq P.2": exact, "`empirical_risks`": risks.fell, "`pgd`": one_run}
shares = {name: fell.double().mean(dim=1).numpy() for name, fell in counts.items()}
table(pd.DataFrame(shares, pd.Index(budgets, name=r"Budget $\varepsilon$")), markdown=True)

# %% [markdown]
# `empirical_risks` finds exactly the images that Eq P.2 names, and one run of `pgd` makes the
# classifier look safer than it is. A ReLU network has no closed form, but a small one can be solved
# exactly as a mixed-integer programme, and advlib's tests compare with that too. In general every
# fall is proved by its example and no survival is proved, so the result is a lower bound.
#
# **Where it fails.** The search needs gradients that tell the truth. Round the pixels to 256 levels
# inside the model, and it is hardly more robust, but its gradient is zero everywhere. The attack then
# finds almost nothing, and says that it doubts its answer.

# %%
with warnings.catch_warnings(action="ignore"):  # the warning repeats the doubts
    masked = empirical_risks(
        lambda x: linear((255 * x).round() / 255), x[::10], y[::10], 0.5, bounds=None
    )
moved = (255 * risks.examples[::10]).round() / 255  # found without the rounding, and then rounded
at_least = (exact[1, ::10] & (predict(linear, moved) != y[::10])).double().mean()
assert masked.adversarial < at_least and masked.doubts
print(f"On every tenth image, the attack finds a risk of {masked.adversarial:.2f}.", *masked.doubts)
print(f"The examples from before show that it is at least {at_least:.2f}.")

# %% [markdown]
# [Measure a network's risks](../book/measure_risks.md) shows the call on a pretrained network.
#
# ## Measure it yourself
#
# On a quiet machine, with MNIST and CIFAR-10 in `data/` or a network to fetch them:
#
# ```bash
# pip install --no-deps -r benchmarks/requirements.txt
# python benchmarks/pgd.py
# python benchmarks/risks.py
# ```
#
# The first script makes an even comparison, which the record above is not: every contender gets the
# same search over steps, and the plain PGDs a choice of step sizes. The second sets
# `empirical_risks` beside the standard AutoAttack of Croce and Hein, on ordinary and adversarially
# trained networks. The book has no record of either yet. Both use one thread, note CPU and wall
# time, and go on after the last finished case. `--cifar` takes an image folder, such as the
# [lossy JPEG copy](reproduction.ipynb) that was used above.
#
# **CUDA and bfloat16 are untimed, and the CUDA tests have not been run.** The same loop serves both.
# What a CPU can show is tested: the loop of `pgd` traces as one graph, and runs on tensors that have
# no values, so it never reads one. On a GPU, `make gpu` runs the CUDA tests and the first script with
# the machine's own Python. It needs no Jupyter, and compares with a textbook PGD where no peer is
# installed. For a machine with no network, run `python benchmarks/pgd.py --train-only` elsewhere
# first, and copy `runs/victims` over.
#
# ## Exercises
#
# **Exercise 1.** On a black image, half of a random direction's coordinates point out of the box.
# What share of the budget does "shrink, then clip" spend, in high dimension?
#
# <details><summary>Solution</summary>
#
# After shrinking, the squared length is $\varepsilon^2$. Signs are independent of sizes, so the
# negative coordinates hold half of it on average, and very nearly half when there are many. Clipping
# sets them to zero. That leaves a length of $\varepsilon/\sqrt 2$, or 0.71 of the budget.
#
# </details>

# %% tags=["hide-cell"]
v = torch.tensor(rng.normal(size=(1, 100_000)))
spent = project_l2_in_turn(v, 1.0, (torch.zeros_like(v), torch.ones_like(v))).norm()
assert abs(spent - 0.5**0.5) < 0.01  # five standard deviations
print(f"In 100,000 dimensions it spends {spent:.2f}.")

# %% [markdown]
# **Exercise 2.** For the toy network with $w = (300, 400)$, start from $x = (0.5, 0.028)$, close to
# the edge of the box. Find the best attack with $\varepsilon = 0.1$ by hand. Does textbook PGD reach
# it, given enough steps?
#
# <details><summary>Solution</summary>
#
# Without the box the second pixel would fall by 0.08, but it has only 0.028 to give. So it falls to
# zero, and the first takes the rest of the budget, $\sqrt{0.1^2 - 0.028^2} = 0.096$. The best attack
# is $(0.404, 0)$.
#
# The textbook never gets there. Each step also pushes the blocked pixel, the shrinking counts that
# push as length, and the clipping then throws it away. So the iterates settle inside the ball.
#
# </details>

# %% tags=["hide-cell"]
x, y = torch.tensor([[0.5, 0.028]]), torch.tensor([1])
ours, textbook = (pgd(model, x, y, 0.1, steps=200, step_size=size)[0] for size in (None, 0.02))
assert torch.allclose(ours, torch.tensor([0.404, 0.0]), atol=1e-6) and textbook[0] > 0.405
print(f"The first pixel ends at {ours[0]:.3f} for advlib, and {textbook[0]:.3f} for the textbook.")
