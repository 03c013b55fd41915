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
# turn, and then measure.

# %% tags=["parameters", "hide-input"]
seed = 0

# %% tags=["hide-cell"]
from advlib.presentation.parameters import refuse_unknown_parameters

refuse_unknown_parameters(globals())

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter
from scipy import optimize, stats

from advlib import checks, pgd
from advlib.attacks.norms import project_l2, project_l2_in_turn
from advlib.experiments.collect import recorded_table
from advlib.presentation.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, use_book_style
from advlib.presentation.tables import mean_and_spread
from advlib.records import book_record

rng = np.random.default_rng(checks.integer("seed", seed, minimum=0))
use_book_style()

# %% [markdown]
# ## Returning to the ball and the box
#
# A step lands on some $v$. The textbook shrinks $v$ onto the L2 ball, and then clips it to the box
# of valid pixels. But clipping shortens it again, so part of the budget goes unspent. On a digit,
# where most pixels are black and cannot get darker, that part is large.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The allowed set is the shaded part of the disc. Shrinking and then clipping ends inside it, short of the budget. The nearest allowed point is in the corner. It is the clipped image of a point further along the same ray."}, "image": {"alt": "A disc cut by a horizontal wall, a point outside it, and the two points to which the two projections send it."}}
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
# > **Proposition.** The point of the ball and the box that is nearest to $v$ is
# > $\operatorname{clip}(s v)$, where $s$ is the largest number in $(0, 1]$ with
# > $\|\operatorname{clip}(s v)\| \le \varepsilon$.
#
# **Derivation.** Put a price $\nu \ge 0$ on length, and minimise over the box alone:
#
# $$
# \|\delta - v\|^2 + \nu \|\delta\|^2 = \sum_j \bigl[(\delta_j - v_j)^2 + \nu \delta_j^2\bigr].
# $$
#
# Each term is a parabola in one coordinate, with its lowest point at $v_j/(1 + \nu)$. On an
# interval, a parabola is least at the point nearest to that. So the minimiser is
# $\delta^* = \operatorname{clip}(s v)$ with $s = 1/(1 + \nu)$.
#
# Its length grows continuously with $s$, from 0. For the $s$ of the proposition, then, either
# $\nu = 0$ or $\|\delta^*\| = \varepsilon$. In both cases $\nu \|\delta^*\|^2 = \nu \varepsilon^2$,
# and any allowed $\delta$ has
#
# $$
# \|\delta - v\|^2
# \ge \|\delta^* - v\|^2 + \nu \bigl(\varepsilon^2 - \|\delta\|^2\bigr)
# \ge \|\delta^* - v\|^2. \qquad \square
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
for name, delta in (("nearest point", exact), ("shrink, then clip", in_turn)):
    print(f"{name:<18} spends {np.linalg.norm(delta) / eps:.2f} of the budget")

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
# Passing a `step_size` gives the paper's attack: constant steps, no momentum, and the textbook's
# projection. A plain call takes 20 steps unless told otherwise, and the experiments take 10.
#
# ## A loss that cannot saturate
#
# With logits $f_j$ and label $y$, the cross-entropy is
#
# $$
# \ell = \log \sum_j e^{f_j} - f_y = \log(1 + e^M),
# \qquad M = \log \sum_{j \ne y} e^{f_j} - f_y.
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
print(f"length of the cross-entropy's gradient: {gradient.norm():g};  pgd finds {found[0]}")

# %% [markdown]
# ## Beside its peers
#
# `benchmarks/pgd.py` runs advlib, [torchattacks](https://github.com/Harry24k/adversarial-attacks-pytorch),
# [Foolbox](https://github.com/bethgelab/foolbox) and
# [ART](https://github.com/Trusted-AI/adversarial-robustness-toolbox) in one process, on the same
# weights, test images, random targets, budgets and threads. Each gets the best of three batch sizes.
# Every output is scored in float32, by the mean cross-entropy of its target and the share of targets
# reached. The peers' PGDs take the paper's steps.
#
# APGD (Croce and Hein, 2020) is their adaptive attack. Both versions normally return the clean image when they fail, which
# would flatter us, so we keep their iterates. torchattacks' APGD has no targeted mode, so it gets a
# wrapped network whose untargeted loss falls as the target's $M$ rises.
#
# "advlib" is a plain float32 call. The "tuned copy" is what the experiments attack:
# `advlib.hardware.tuned_copy` folds batch norm into the convolutions and stores channels last.

# %% tags=["hide-input"]
record = book_record("pgd-benchmark")
networks, NORMS = record["networks"], ("l2", "linf")
PLAIN, TUNED = "advlib", "advlib, tuned copy"
trained = {arch: found for arch, found in networks.items() if "curves" in found["l2"]}

print(f"{record['hardware']}, {record['machine']['threads']} threads; commit {record['commit']}")
print(f"hardware bf16: {record['machine']['bf16']}; GPU: {record['machine']['gpu']}")
print(", ".join(f"{name} {version}" for name, version in record["versions"].items()), end="\n\n")
for arch, found in networks.items():
    accuracy = f", accuracy {found['accuracy']:.3f}" if arch in trained else ", untrained"
    budgets = ", ".join(f"{norm} {found[norm]['eps']:.3g}" for norm in NORMS)
    print(f"{arch:<10} {found['images']:>3} images ({found['data']}){accuracy}; eps: {budgets}")

points = [p for f in trained.values() for n in NORMS for c in f[n]["curves"].values() for p in c]
assert all(point["feasible"] for point in points)
print(f"\nAll {len(points)} outputs lie in the ball and the box.")

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Strength against time: lower and further left is better. Each marker is one timed run, so a curve can zigzag, with 5, 10 or 20 gradient evaluations for the peers and from 3 for advlib. The dotted line is the loss of the fastest peer's 100 steps, which end at the cross. Weaker results lie above the frame."}, "image": {"alt": "Six panels of target loss against seconds, for three networks and two norms. advlib's curve lies to the left of the peers' curves."}}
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
        axes.set(title=f"{arch}, {norm}", xlabel="seconds", ylabel="target loss")
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 3)),
            major_formatter=FormatStrFormatter("%g"),
            minor_formatter=NullFormatter(),
        )
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()

# %% [markdown]
# ### Time to match the paper's attack
#
# How many steps does advlib need to reach both the loss and the success rate of the fastest peer's
# 100? We tried 3, 5, 7, 10, 14, 20, 30, 50 and 100, and then timed the first match against the peer
# three times in turn. Speed-ups are ratios of medians, with the extremes in brackets. Our aims were
# 5 for the plain call and 10 for the tuned copy.


# %% tags=["hide-input"]
def speed_up(theirs, ours):
    low, high = theirs["least"] / ours["most"], theirs["most"] / ours["least"]
    return f"{theirs['median'] / ours['median']:.2f} ({low:.2f}-{high:.2f})"


def show(describe, cases):
    rows = {(arch, norm): describe(found[norm]) for arch, found in cases.items() for norm in NORMS}
    print(pd.DataFrame.from_dict(rows, orient="index").to_string())


def match(case):
    times, peer = case["seconds_to_match"], case["fastest_peer"]
    row = {"fastest peer": peer, "steps": case["steps_to_match"].get(PLAIN, "over 100")}
    return row | {n: speed_up(times[peer], times[n]) if n in times else "-" for n in (PLAIN, TUNED)}


show(match, trained)

# %% [markdown]
# ### Strength at equal gradient evaluations
#
# Each entry is advlib's loss, and then the lowest loss of any peer.


# %% tags=["hide-input"]
def strength(case):
    losses = {n: {p["steps"]: p["loss"] for p in c} for n, c in case["curves"].items()}
    peers = [loss for name, loss in losses.items() if not name.startswith(PLAIN)]
    return {
        f"{k} steps": f"{losses[PLAIN][k]:.3f} / {min(p[k] for p in peers):.3f}"
        for k in (5, 10, 20)
    }


show(strength, trained)

# %% [markdown]
# ### The cost of a step
#
# These are speed-ups over the fastest library at an equal number of steps, from five runs in turn.
# The last column is the share of a plain call that is spent outside the network's passes.


# %% tags=["hide-input"]
def step_cost(case):
    times = case["seconds"]
    libraries = [t for name, t in times.items() if not name.startswith((PLAIN, "textbook"))]
    fastest = min(libraries, key=lambda time: time["median"])
    row = {name: speed_up(fastest, times[name]) for name in (PLAIN, TUNED)}
    return {"steps": case["timed_steps"], **row, "outside": f"{case['share_outside']:.3f}"}


show(step_cost, networks)
print("\nWorking memory of one call on cnn, in batches of 32:")
for case, megabytes in networks["cnn"]["working_megabytes"].items():
    print(f"  {case}: {megabytes:.2f} MB")
print("\ntorch.compile on the tuned copy:")
for arch, found in networks.items():
    if trial := found.get("compile"):
        gain = speed_up(trial["eager"], trial["compiled"])
        print(f"  {arch}: speed-up {gain}, after {trial['compile_seconds']:.0f} s of compiling")

# %% tags=["remove-cell"]
# The table below describes this record. A new one needs a new reading.
assert record["commit"] == "b12e28cee8"

# %% [markdown]
# What these tables say about our aims, on this machine:
#
# | Aim | Outcome |
# | --- | --- |
# | Match the paper's attack in a fifth of the time, with a plain call | Met in all six cases |
# | In a tenth, with the tuned copy | Met in five, though the spreads overlap the line. Missed for `convnet` in L2, where ten steps had the lower loss but reached one target fewer, so it took 14 |
# | No weaker than any peer at equal gradient evaluations | Met for the loss everywhere. The success rate is sometimes one image short |
# | A step no slower than the fastest peer's in float32 | Missed. The plain call is about level on `convnet`, and takes up to a quarter longer elsewhere |
# | A step 1.8 times faster with bf16 | Not measured: this processor has no bf16 |
# | Under a tenth of the time outside the network, on `convnet` and deeper | Met on `convnet` and `wrn-28-10`. Missed on the small `resnet` |
# | Memory independent of steps and images | Met |
#
# So the gain comes from the schedule, and none of it from precision. A step is slower for two
# reasons. First, to return the best iterate advlib must score the last one, and it tries the model
# on two images before it starts. Those forward passes are charged to the steps here. They are enough to
# explain `wrn-28-10`, which is timed on only two images and four steps. Second, the loop
# itself passes over the pixels, about thirty times for the exact L2 projection alone. That vanishes beside `convnet`, but not
# beside the two small networks. `torch.compile` made both of those slower, so advlib does not use it.
#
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
for student in "RD":
    low, high = stats.ttest_rel(fast[student], slow[student]).confidence_interval()
    print(
        f"{student}: 10 tuned steps {mean_and_spread(fast[student])}, the paper's 100 steps "
        f"{mean_and_spread(slow[student])}; 95% interval of the gain {100 * low:+.1f} to {100 * high:+.1f}"
    )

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
    gain = speed_up(times["textbook"], times["advlib"])
    print(f"{arch:<7} speed-up {gain}; the passes alone take {floor:.2f} of advlib's epoch")
print()
for count, cost in costs["growth"].items():
    print(f"{count:>6} images: {cost['seconds']:.1f} s, peak {cost['megabytes']} MB")

# %% [markdown]
# ## Measure it yourself
#
# On a quiet machine, with MNIST and CIFAR-10 in `data/` or a network to fetch them:
#
# ```bash
# pip install --no-deps -r benchmarks/requirements.txt
# python benchmarks/pgd.py
# ```
#
# The record above adds `--cifar data/cifar10-jpeg --compile cnn resnet`: its CIFAR-10 is the
# [lossy JPEG copy](reproduction.ipynb).
#
# **CUDA is unmeasured, and its tests have not been run.** The same loop serves it. What a CPU can
# show is tested: the loop traces as one graph, and runs on tensors that have no values, so it never
# reads one. On a GPU, `make gpu` runs the CUDA tests and this benchmark with the machine's own
# Python. It needs only torch, torchvision, numpy, pandas, safetensors and pytest, and compares with
# a textbook PGD where no peer is installed. For a machine with no network, run
# `python benchmarks/pgd.py --train-only` elsewhere first, and copy `runs/victims` over.
#
# ## Exercises
#
# **Exercise 1.** On a black image, half of a random direction's coordinates point out of the box.
# What share of the budget does "shrink, then clip" spend, in high dimension?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"}
# Clipping removes half of the squared length, so 1/sqrt(2) of the length is left.
v = torch.tensor(rng.normal(size=(1, 100_000)))
spent = project_l2_in_turn(v, 1.0, (torch.zeros_like(v), torch.ones_like(v))).norm()
assert abs(spent - 0.5**0.5) < 0.01  # five standard deviations
print(f"{spent:.2f}")

# %% [markdown]
# **Exercise 2.** For the toy network above, start from $x = (0.5, 0.028)$, close to the edge of the
# box. Find the best attack with $\varepsilon = 0.1$ by hand. Does textbook PGD reach it, given
# enough steps?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"}
# The second pixel falls to 0, and the first takes the rest: sqrt(0.1**2 - 0.028**2) = 0.096.
# The textbook settles short of that, since each step wastes length on the blocked pixel.
x = torch.tensor([[0.5, 0.028]])
ours, textbook = (pgd(model, x, y, 0.1, steps=200, step_size=size)[0] for size in (None, 0.02))
assert torch.allclose(ours, torch.tensor([0.404, 0.0]), atol=1e-6) and textbook[0] > 0.405
print(f"first pixel: advlib {ours[0]:.3f}, textbook {textbook[0]:.3f}")
