# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Wide networks
#
# Part I needs nearly orthogonal samples, and digits are nothing of the kind. **Can any theory say what
# a student will learn from real images, before a network is trained or attacked?**
#
# For wide two-layer networks, nearly. Trade orthogonality for width, and teacher, attack and student all become
# formulas in the training images. On ten classes of digits, in one run, they give the accuracy of students with 2,048 neurons
# to within 7 points. The error is under 3 points at eight of twelve settings, and larger where the curves are steep. For
# [Figure 1's own networks](fig1.ipynb) they give the shape of the curves, and miss by up to 23 points.
#
# The network, and three formulas for two classes and the simplest loss, are *published*: they are in
# the code of Kumano, Kera and Yamasaki (2024). We have not read that paper's text, and give no verdict on it. That a
# wide network trains like a kernel method is *published* by Jacot et al., and we take it from them. The
# propositions are *derived here* from that premise. The rates in the width have only a rough argument,
# and every accuracy is *observed*. The tolerances of the checks were set after seeing runs, so they guard
# those observations, and were not themselves predicted.

# %% tags=["parameters"]
draws = 6  # networks behind each point of the check with two classes, at least 6
seed = 0

# %% tags=["hide-cell"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

import advlib
from advlib import checks
from advlib.data import load_data
from advlib.presentation.parameters import refuse_unknown_parameters
from advlib.presentation.style import BLUE, GREEN, GREY, ORANGE, RED, SKY, use_book_style
from advlib.presentation.tables import table
from advlib.records import book_record
from advlib.seeds import generator
from advlib.wide import TwoLayer, kernel

refuse_unknown_parameters(globals())
draws = checks.integer("draws", draws, minimum=6)
rng = generator(checks.integer("seed", seed, minimum=0), "wide networks")
use_book_style()

# The checks that run here use digits at half the resolution. The record uses all 28 x 28 pixels.
data = load_data("mnist-5k")
order = torch.randperm(len(data.y_train), generator=rng)
digits, classes = F.avg_pool2d(data.x_train[order], 2).flatten(1), data.y_train[order]
test_digits = F.avg_pool2d(data.x_test, 2).flatten(1)
d = digits.shape[1]

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Students that saw only mislabelled, perturbed digits, scored on 1,000 clean ones, against the L2 budget. R has random wrong labels, and D the next class. The lines are predicted from the 4,000 training images, their targets and the budget, with no network trained. Dots are trained networks: on the left one run, with 8,192 neurons in the teacher and 2,048 in each student, and on the right the mean of five seeds. The prediction is within 7 points of the wide students' accuracy and 8 of their share of the next class. It is up to 23 from the accuracy of Figure 1's. Recorded runs."}, "image": {"alt": "Two plots of accuracy against the budget. On the left, dots lie near three predicted lines, two of which cross near a budget of 2. On the right, dots follow the same shapes but lie well off the lines."}}
record = book_record("wide-networks")


def curves(name):
    """The shares of test images, in points, that get their true class and the next one."""
    return 100 * pd.DataFrame(record[name]["students"]).set_index(["scheme", "eps"])


predicted, wide, narrow = map(curves, ("predicted", "wide", "narrow"))
seeds = pd.DataFrame(
    {"scheme": scheme, "eps": run["settings"]["eps"], "true": 100 * run["accuracy"][scheme]}
    for run in book_record("budgets")["runs"]
    for scheme in "RD"
).groupby(["scheme", "eps"])
figure_1 = seeds.mean()

fig, axes = plt.subplots(1, 2, sharey=True, figsize=(7, 3.8))
lines = [
    ("R", "true", BLUE, "R: true class", (2.3, 86)),
    ("D", "true", ORANGE, "D: true class", (2.55, 41)),
    ("D", "next", GREY, "D: next class", (0.75, 93)),
]
titles = "Wide two-layer networks: close", "Figure 1's networks: far off"
for ax, title, measured in zip(axes, titles, (wide, figure_1), strict=True):
    for scheme, answer, colour, label, place in lines:
        if answer in measured:
            ax.plot(predicted.loc[scheme, answer], color=colour, lw=1.6)
            marker = "s" if answer == "next" else "o"
            ax.plot(measured.loc[scheme, answer], marker, color=colour, mec="black", mew=0.6)
            ax.text(*place, label, color=colour)
    ax.set(title=title, xlabel=r"budget $\varepsilon$", ylim=(-3, 100))
axes[0].set_ylabel("answers to clean test images (%)")
axes[1].plot([], color="black", label="predicted")
axes[1].plot([], "o", color="white", mec="black", label="trained")
axes[1].legend(loc="lower right")
plt.show()

# %% [markdown]
# ## The kernel
#
# The network has $m$ neurons, and subtracts the mean training image from its input. We write $x$ for
# what is left. With the ReLU $\psi(p) = \max(p, 0)$,
#
# $$
# f(x) = \sum_{j=1}^m u_j\, \psi\big(\langle v_j, x\rangle + a_j\big) .
# $$
#
# It starts from $v_j \sim \mathcal N(0, I/d)$, $a_j \sim \mathcal N(0, 1)$ and
# $u_j \sim \mathcal N(0, 1/m)$. Training moves $v_j$ and $a_j$, and leaves $u_j$ fixed, as in Part I. We
# depart from the published code in two ways. It subtracts one grey level, where we subtract the mean image.
# And our neurons start in identical pairs, with opposite $u_j$. Then $f$ starts at zero, and no random
# function is left in what the attacker sees.
#
# Call $\psi'_j(x) \in \{0, 1\}$ the *gate* of neuron $j$: it is 1 where the neuron is active. The
# gradient of $f(x)$ in $(v_j, a_j)$ is $u_j \psi'_j(x)\,(x, 1)$. So a small step that raises the score
# of $x'$ raises that of $x$ in proportion to the overlap of their gradients,
#
# $$
# \begin{aligned}
# H_m(x, x') = {} &\big(\langle x, x'\rangle + 1\big) \\
# &\times \sum_j u_j^2\, \psi'_j(x)\, \psi'_j(x') .
# \end{aligned}
# $$
#
# Two images teach each other through their overlap, as in Part I, but only by way of the neurons that
# are active on both. How many are those?
#
# > **Proposition W.1.** Put $\tilde x = (x, \sqrt d)$, and let $\omega$ be the angle between $\tilde x$
# > and $\tilde x'$. At the start, $H_m(x, x')$ has a variance of order $1/m$, and its mean is
# >
# > $$ \begin{gathered} H(x, x') = \Gamma(x, x') \big(\langle x, x'\rangle + 1\big), \\ \Gamma(x, x') = \frac{\pi - \omega}{2\pi} . \end{gathered} $$
#
# **Derivation.** The vector $\tilde v = (v_j, a_j/\sqrt d)$ is $\mathcal N(0, I/d)$ in $d + 1$
# dimensions, and the neuron is active where $\langle \tilde v, \tilde x\rangle > 0$. For two images, only
# the shadow of $\tilde v$ on the plane of $\tilde x$ and $\tilde x'$ matters, and that shadow points in a
# uniformly random direction. Each image opens the gate on a half circle of directions. The two half
# circles are turned by $\omega$ against each other, so they share an arc of $\pi - \omega$. Both gates are
# therefore open with probability $\Gamma$. The weight $u_j$ is independent of them, with
# $\mathbb E u_j^2 = 1/m$, which gives the mean. The sum has $m/2$ independent pairs, each with a variance
# of order $1/m^2$. $\square$


# %% tags=["hide-input"] mystnb={"figure": {"caption": "Left: neurons in the plane of two inputs. Those in the shaded wedge, of angle $\\pi - \\omega$, are active on both. Right: the share of 40,000 random neurons that are active on both of two centred digits. Real digits lie at small angles, so we also magnify them 20 times to test the rest of the line."}, "image": {"alt": "On the left, a round cloud of dots with two arrows and a shaded wedge between two lines. On the right, points that follow a straight line falling from one half."}}
def angles(first, second):
    lifted = [F.normalize(F.pad(x.double(), (0, 1), value=d**0.5)) for x in (first, second)]
    return (lifted[0] @ lifted[1].T).clamp(-1, 1).acos().float()


def both_open(first, second):
    return (np.pi - angles(first, second)) / (2 * np.pi)


fig, (left, right) = plt.subplots(1, 2, figsize=(7, 3.1), width_ratios=(2, 3))
cloud, turns = torch.randn(2, 200, generator=rng).numpy(), np.array([0.35, 1.35])
tips = np.array([np.cos(turns), np.sin(turns)])
arc = np.linspace(turns[1] - np.pi / 2, turns[0] + np.pi / 2, 50)
left.fill([0, *3 * np.cos(arc)], [0, *3 * np.sin(arc)], color=BLUE, alpha=0.15, lw=0)
left.scatter(*cloud, s=6, c=np.where((tips.T @ cloud > 0).all(axis=0), SKY, "#BBBBBB"))
for tip, name in zip(tips.T, (r"$\tilde x$", r"$\tilde x'$"), strict=True):
    left.arrow(0, 0, *2.2 * tip, head_width=0.15, color="black")
    left.text(*2.7 * tip, name, ha="center", va="center", fontsize=13)
between = np.linspace(*turns, 20)
left.plot(1.6 * np.cos(between), 1.6 * np.sin(between), color="black", lw=1)
left.text(1.3, 1.5, r"$\omega$", ha="center", va="center", fontsize=14)
left.set(xlim=(-3.1, 3.1), ylim=(-3.1, 3.1), aspect="equal")
left.axis("off")

neurons = 40_000
v, a = torch.randn(d, neurons, generator=rng) / d**0.5, torch.randn(neurons, generator=rng)
for scale, colour, label in ((1, BLUE, "pairs of digits"), (20, ORANGE, "magnified 20 times")):
    x = scale * (digits[:20] - digits.mean(dim=0))
    gates = (x @ v + a > 0).float()
    counted = gates @ gates.T / neurons
    formula = kernel(x, x) / (x @ x.T + 1)
    assert (counted - formula).abs().max() < 5 * 0.5 / neurons**0.5  # five standard errors
    right.plot(angles(x, x).ravel(), counted.ravel(), ".", ms=3, color=colour, label=label)
right.plot([0, np.pi], [0.5, 0], color="black", lw=1, label="Proposition W.1")
right.set_xticks([0, np.pi / 2, np.pi], ["0", r"$\pi/2$", r"$\pi$"])
right.set(xlabel=r"angle $\omega$", ylabel="share active on both")
right.legend(markerscale=3)
plt.show()

# %% [markdown]
# ## Teacher, perturbation and student
#
# A neuron's gradient carries the factor $u_j$, of order $1/\sqrt m$. So in a wide network each neuron
# hardly moves, though together they change $f$ by an amount of order 1. Few gates change, and the kernel
# stays where it began. This is our premise, which we check below and do not prove:
#
# > **Setting W.2.** The width is so large that $H_m = H$ throughout training.
#
# Take labels $y_n = \pm 1$, and gradient flow on the mean of a loss $\ell(y_n f(x_n))$. By the chain rule,
#
# $$
# \frac{\mathrm d f(x)}{\mathrm d t} = -\frac1N \sum_n \ell'\big(y_n f(x_n)\big)\, y_n H(x_n, x) .
# $$
#
# Since $H$ stays fixed and $f$ starts at zero, integrating gives **the teacher**:
#
# $$
# f(x) = \sum_n \lambda_n y_n H(x_n, x) . \tag{W.1}
# $$
#
# The weight $\lambda_n$ is the integral of $-\ell'/N$ at that sample. The simplest loss is
# $\ell(p) = -p$, and after a time $t$ it gives every sample the weight $t/N$. With those weights Eq W.1 is
# the published teacher, apart from a factor and the $+1$ that comes from the biases.
#
# The attacker follows the gradient of $f$ in the image.
#
# > **Proposition W.3.** In Setting W.2, the teacher's gradient is $q(x) = q_1(x) + q_2(x)$, where
# >
# > $$ \begin{aligned} q_1 &= \sum_i \lambda_i y_i\, \Gamma(x_i, x)\, x_i, \\ q_2 &= \sum_i \lambda_i y_i \big(\langle x_i, x\rangle + 1\big) \nabla \Gamma(x_i, x), \end{aligned} $$
# >
# > and $\|\nabla \Gamma\| \le 1/(2\pi\sqrt d)$.
#
# **Derivation.** Apply the product rule to Eq W.1. A move $\delta$ turns $\tilde x$ by at most
# $\|\delta\|/\|\tilde x\|$, to first order, and $\|\tilde x\| \ge \sqrt d$. That bounds $\nabla \Gamma$. At
# $x = x_i$ the angle has the tip of a cone, with no derivative. There we take $\nabla \Gamma(x_i, x) = 0$, the
# mean of the slopes on opposite sides. $\square$
#
# The published direction is $q_1$ with equal weights. It is Part I's normal $\sum_i \lambda_i y_i x_i$, except that samples
# near $x$ count for more, so each image gets a push of its own. The term $q_2$ is the work of the few gates
# that training did change: they are a share of order $1/\sqrt m$ of the $m$ neurons, each adds
# $\pm u_j v_j$ to the gradient, and their signs conspire. A term of $q_2$ is at most about $\|x\|/(\pi\sqrt d)$
# times its partner in $q_1$. Centred digits are much shorter than $\sqrt d$, so $q_2$ is small unless the terms
# of $q_1$ cancel. We have differentiated the limit. That a finite network's gradient tends to the result
# is something that we shall measure, and do not prove.
#
# Now push each sample one step towards a target $y_n^{\rm adv} = \pm1$, with
# $\hat q_n = q(x_n)/\|q(x_n)\|$:
#
# $$
# x_n^{\rm adv} = x_n + \varepsilon\, y_n^{\rm adv}\, \hat q_n .
# $$
#
# > **Proposition W.4.** In Setting W.2, a student of these samples with weights $\lambda_n^{\rm adv}$
# > computes $T_1(x) + T_2(x)$. With $\xi_n = \lambda_n^{\rm adv} \Gamma(x_n^{\rm adv}, x)$,
# >
# > $$ \begin{aligned} T_1(x) &= \sum_n \xi_n\, y_n^{\rm adv} \big(\langle x_n, x\rangle + 1\big), \\ T_2(x) &= \varepsilon \sum_n \xi_n \langle \hat q_n, x\rangle . \end{aligned} $$
#
# **Derivation.** The student obeys Eq W.1 too, with $x_n^{\rm adv}$ and $y_n^{\rm adv}$. Split the overlap
# $\langle x_n^{\rm adv}, x\rangle$ into its two parts. In the second, the target appears twice, and
# $(y_n^{\rm adv})^2 = 1$. $\square$
#
# **These are [Part I's two terms](student_boundary.ipynb#the-boundary-has-two-terms)**: a vote of the clean
# pictures under the wrong labels, and a copy of the teacher from which the targets' signs have cancelled.
# The copy is now an average of the teacher's local normals. Orthogonal samples of length $\sqrt d$ all have
# $\cos\omega = 1/2$ between them, so $\Gamma = 1/3$, except that a sample has $1/2$ with itself.
# If we take $\Gamma$ for a constant, $q$ is one vector,
# $\xi_n$ is a multiple of $\lambda_n^{\rm adv}$, and we have
# [Eq 3](student_boundary.ipynb#eq-3) again, up to a factor and the bias. But nothing here asked for
# orthogonality.
#
# The published student is $T_2$ with equal weights, and with $q_1(x_n)$ in place of $\hat q_n$.
#
# ### The check
#
# We train a teacher and a student on 200 threes and fives, shrunk to 14 × 14 pixels, with the loss $-yf$ for a time $t = 1$, and with
# targets tossed by a coin. Both subtract the mean of the clean images. The prediction uses no network: its student learns from the *predicted* perturbations. An error is
# the length of the difference over the length of the prediction, on test images for scores and on training
# images for gradients.


# %%
def train(x, y, width, time=1.0, steps=8):
    """Descend the mean of -y f(x). Return the network, and the share of gates that changed."""
    network = TwoLayer(torch.zeros(d), width, 1, rng)
    gates = F.linear(x, network.weight, network.bias) > 0
    optimiser = torch.optim.SGD(network.parameters(), lr=time / steps)
    for _ in range(steps):
        optimiser.zero_grad()
        (-y * network(x)[:, 0]).mean().backward()
        optimiser.step()
    changed = gates != (F.linear(x, network.weight, network.bias) > 0)
    return network.requires_grad_(False), float(changed.float().mean())


def gradient(score, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(score(x).sum(), x)[0]


def error(found, predicted):
    return float((found - predicted).norm() / predicted.norm())


pair = torch.cat([digits[classes == digit][:100] for digit in (3, 5)])
centre = pair.mean(dim=0)
X, y = pair - centre, torch.tensor([1.0, -1]).repeat_interleave(100)
fresh = test_digits[(data.y_test == 3) | (data.y_test == 5)] - centre
y_adv = 2.0 * torch.randint(2, (200,), generator=rng) - 1
weight, eps = 1 / 200, 0.25  # t / N, and the budget


def predicted_teacher(x):
    return weight * kernel(x, X) @ y


q = gradient(predicted_teacher, X)
X_adv = X + eps * y_adv[:, None] * F.normalize(q)
xi = weight * both_open(fresh, X_adv)
T1 = (xi * (fresh @ X.T + 1)) @ y_adv
T2 = eps * (xi * (fresh @ F.normalize(q).T)).sum(dim=1)


def run_pair(width):
    teacher, changed = train(X, y, width)
    slopes = gradient(teacher, X)
    student, _ = train(X + eps * y_adv[:, None] * F.normalize(slopes), y_adv, width)
    learnt = student(fresh)[:, 0]
    return {
        "teacher's scores": error(teacher(fresh)[:, 0], predicted_teacher(fresh)),
        "teacher's gradient": error(slopes, q),
        "student's scores": error(learnt, T1 + T2),
        "$T_1$ alone": error(learnt, T1),
        "$T_2$ alone": error(learnt, T2),
        "noise": float((slopes - q).square().sum(dim=1).mean()) / changed,
    }


def typical(runs):
    return pd.DataFrame(runs).pow(2).mean().pow(0.5)


widths = (64, 256, 1024, 4096)
simple = pd.DataFrame({m: typical([run_pair(m) for _ in range(draws)]) for m in widths}).T
widest = simple.iloc[-1]
assert widest["student's scores"] < min(0.15, widest[["$T_1$ alone", "$T_2$ alone"]].min() / 4)
shown = widest.drop("noise").rename(lambda name: name.replace("$T", "student, by $T"))
table(shown.to_frame("Error at width 4,096"), ".1%", markdown=True)

# %% [markdown]
# The trained student is the sum of both terms, and neither will do alone.
#
# ## Ten classes, trained to convergence
#
# The loss $-yf$ has no minimum, and it weighs every sample alike however well it is fitted. To go further,
# give the network a score for each class, so that $u_j$ is a vector, $\mathcal N(0, I/m)$. Different scores have independent
# output weights, so the kernel between them has mean zero, and each sees the same $H$.
#
# Let row $n$ of $Y$ hold the wanted scores: $s$ higher for the class $y_n$ than for the rest, with sum zero.
# Collect all $v_j$ and $a_j$ in one vector, and let $\Delta$ be its change since the start. We minimise
#
# $$
# \frac12 \sum_n \|f(x_n) - Y_n\|^2 + \frac\tau2 \|\Delta\|^2 .
# $$
#
# > **Proposition W.5.** In Setting W.2, with $\mathbf H$ the matrix of all $H(x_n, x_i)$, the minimiser is
# >
# > $$ \begin{gathered} f(x) = \sum_n \Lambda_n H(x_n, x), \\ \Lambda = (\mathbf H + \tau I)^{-1} Y . \end{gathered} $$
#
# **Derivation.** With the gates fixed, $f(x) = B(x)\Delta$, where $B(x)$ holds the gradients of the scores
# and $B(x) B(x')^\top = H(x, x')\, I$. The objective is then a strictly convex quadratic. Its gradient
# vanishes when
#
# $$
# \Delta = \sum_n B(x_n)^\top \Lambda_n, \quad \tau\Lambda_n = Y_n - f(x_n) .
# $$
#
# Multiply the first equation by $B(x)$ to get $f(x)$. On the samples that reads $\mathbf H\Lambda$, so the
# second becomes $\tau\Lambda = Y - \mathbf H\Lambda$. $\square$
#
# So $\Lambda_n$ takes the place of $\lambda_n y_n$, and again the weights solve a linear system. As $\tau$ grows,
# $\Lambda \to Y/\tau$, and the equal weights return. `advlib.wide_limit` does the solve, and
# `advlib.train_wide` trains the real network by SGD. Both take $s = 4$, and a *ridge* $\tau$ of 0.3 times the mean
# of $H(x_n, x_n)$. We settled on these with validation images, as values at which training converges quickly.
#
# ## How wide is wide?
#
# Expect two rates. The scores inherit the kernel's error, which is of order $m^{-1/2}$ by Proposition W.1.
# The gradient is rougher. About $\sqrt m$ gates have changed at a given image, and each adds a vector
# $\pm u_j v_j$ of length about $m^{-1/2}$. Their mean makes $q_2$. But they point in nearly independent
# directions, so the squared length of their noise is the sum of their $u_j^2$, of order $m^{-1/2}$. **The
# perturbation should converge only like $m^{-1/4}$.** With one score we can name the constant. A gate changes with a
# chance in proportion to $|u_j|$, and $\mathbb E|u_j|^3/\mathbb E|u_j| = 2/m$, so the squared error should be twice the
# share of gates that changed.
#
# We fit both rates for both losses, with $s = 1$ so that
# even the narrower networks stay near their start.

# %%
few, their_classes = digits[:200], classes[:200]
limit = advlib.wide_limit(few, their_classes, height=1)
contrast = F.one_hot((their_classes + 1) % 10, 10) - F.one_hot(their_classes, 10)


def push(model):
    """The gradient of the next class's lead over the true one."""
    return gradient(lambda x: model(x) * contrast, few)


networks = {m: advlib.train_wide(few, their_classes, m, height=1, seed=seed + m) for m in widths}
with torch.no_grad():
    scores = {m: error(net(test_digits), limit(test_digits)) for m, net in networks.items()}
slopes = {m: error(push(net), push(limit)) for m, net in networks.items()}
converged = pd.DataFrame({"teacher's scores": scores, "teacher's gradient": slopes})

errors = {"Two classes, loss $-yf$": simple.iloc[:, :3], "Ten classes, converged": converged}
rates = pd.DataFrame(
    {
        title: np.log(frame).apply(lambda column: np.polyfit(np.log(widths), column, 1)[0])
        for title, frame in errors.items()
    }
)
of_gradients, of_scores = rates.loc["teacher's gradient"], rates.drop("teacher's gradient")
assert of_gradients.between(-0.35, -0.2).all()  # a part of the error falls at the faster rate
assert of_scores.stack().dropna().between(-0.7, -0.3).all()
assert (rates.loc["teacher's scores"] < of_gradients - 0.05).all()
assert 1.7 < widest["noise"] < 2.7  # the squared error, over the share of gates that changed
print("The exponents of the gradient lie between -0.35 and -0.2, and the scores fall faster.")

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The relative error of the infinite-width prediction against the width of the trained network, on 200 digits of 14 by 14 pixels. The student's budget is $\\varepsilon = 0.25$. Lines are fitted powers of the width, with their exponents. The gradient, which steers the attack, converges more slowly than the scores."}, "image": {"alt": "Two log-log plots with falling straight lines. In both, the line for the gradient is higher and flatter than those for the scores."}}
fig, axes = plt.subplots(1, 2, sharey=True, figsize=(7, 3.4))
for ax, (title, frame) in zip(axes, errors.items(), strict=True):
    for (name, found), colour, marker in zip(
        frame.items(), (BLUE, RED, GREEN), "os^", strict=False
    ):
        line = np.polyfit(np.log(widths), np.log(found), 1)
        ax.loglog(widths, found, marker, color=colour, label=f"{name}: ${line[0]:.2f}$")
        ax.plot(widths, np.exp(np.polyval(line, np.log(widths))), color=colour, lw=1)
    ax.set(title=title, xlabel="width $m$", ylim=(0.008, 1))
    ax.set_xticks(widths, map(str, widths))
    ax.tick_params(axis="x", which="minor", bottom=False)
    ax.legend(loc="lower left")
axes[0].set_ylabel("relative error")
plt.show()

# %% [markdown]
# With ten classes the scores fall more slowly than $m^{-1/2}$. Is the rate wrong, or are these networks too narrow
# to show it? Wider ones are slow to train. But with the gates held at their start, Proposition W.5 holds at any
# width with the network's own kernel, which couples the ten scores. That is one solve, so we can go on.

# %% tags=["hide-input"]
rows, test_rows = few - limit.mean, test_digits - limit.mean
overlaps, wanted = rows @ rows.T + 1, F.one_hot(their_classes, 10) - 0.1
penalty = 0.3 * kernel(rows, rows).diagonal().mean()


def fixed_gate_scores(width):
    network = TwoLayer(limit.mean, width, 10, rng).requires_grad_(False)
    half = slice(width // 2)  # a neuron's twin has the same gate, and doubles its share
    v, a, u = network.weight[half], network.bias[half], 2**0.5 * network.output[half]
    gates = (rows @ v.T + a > 0).float()
    B = (gates[:, None] * u.T).flatten(0, 1)
    own_kernel = B @ B.T * torch.kron(overlaps, torch.ones(10, 10))
    weights = torch.linalg.solve(own_kernel + penalty * torch.eye(len(B)), wanted.flatten())
    moves = rows.T @ (pulls := gates * (weights.view(-1, 10) @ u.T))
    return ((test_rows @ moves + pulls.sum(dim=0)) * (test_rows @ v.T + a > 0)) @ u


wider = pd.Series(
    {m: error(fixed_gate_scores(m), limit(test_digits)) for m in (4096, 16384, 65536)}
)
exponent = np.polyfit(np.log(wider.index), np.log(wider), 1)[0]
assert abs(exponent + 0.5) < 0.1
print(f"From width 4,096 to 65,536 the error goes from {wider[4096]:.1%} to {wider[65536]:.1%}.")
print("Its fitted exponent is within 0.1 of -1/2.")

# %% [markdown]
# So the kernel's own error does reach that rate. We have not trained networks wide enough to show that theirs does.
#
# Is $q_2$ really there? We subtract $q_1$ from the widest network's gradient, and regress what is left on
# $q_2$. Proposition W.3 predicts a coefficient of 1, and the direction $q_1$ alone predicts 0.

# %%
q1 = (both_open(rows, rows) * (contrast.float() @ limit.weights.T)) @ rows
q2 = push(limit) - q1
coefficient = float(((push(networks[4096]) - q1) * q2).sum() / q2.square().sum())
equal_weights = error(weight * (both_open(X, X) * y) @ X, q)
assert abs(coefficient - 1) < 0.5  # nearer to 1 than to 0
assert 2 * equal_weights < error(q1, q1 + q2) < 0.1
print(f"With equal weights, q₂ has {equal_weights:.2f} of the gradient's length.")
print(f"At convergence it has {error(q1, q1 + q2):.2f}.")
print(f"The trained network shows {coefficient:.1%} of the predicted q₂.")

# %% [markdown]
# It is there, and on digits it is small. So $q_1$ is a good approximation, given the right weights. The published,
# equal weights belong to the loss $-yf$, and convergence changes them (Exercise 3).
#
# ### The assumption broken
#
# The left end of each line above breaks Setting W.2 with a narrow network. But a neuron moves by about
# $t/\sqrt m$, so long training undoes any width. We keep 4,096 neurons and the loss $-yf$, and train one
# network for each of three times.

# %%
longer = {}
for time in (1, 30, 1000):
    teacher, changed = train(X, y, 4096, time, steps=20)
    longer[time] = {
        "Gates changed": changed,
        "Error of scores": error(teacher(fresh)[:, 0], time * predicted_teacher(fresh)),
        "Error of gradient": error(gradient(teacher, X), time * q),
    }
longer = pd.DataFrame(longer).T.rename_axis("Time $t$")
assert longer.loc[1000, "Error of scores"] > 4 * widest["teacher's scores"]
assert longer.loc[1000, "Error of gradient"] > 2 * widest["teacher's gradient"]
table(longer, ".1%", markdown=True)

# %% [markdown]
# At first longer training can help the gradient, which grows like $t$ while the gates' noise grows like $\sqrt t$.
# Once many gates have changed, the network has a kernel of its own, and the formulas no longer describe it.
#
# ## The whole experiment, predicted
#
# Proposition W.5 gives a function that can be attacked like any network. So the whole of
# [Figure 1's experiment](fig1.ipynb) can be done on paper: solve for the teacher, attack the formula, and solve
# for the student, which subtracts the mean of its own, perturbed images. Here it is on 200 digits, beside the same steps with trained networks.

# %%
targets, attack = advlib.draw_targets("D", their_classes, 10, seed), advlib.Attack(eps=1.5)

on_paper = attack.run(limit, few, targets, targeted=True)
predicted_student = advlib.wide_limit(on_paper, targets, height=1)

for_real = attack.run(networks[4096], few, targets, targeted=True)
trained_student = advlib.train_wide(for_real, targets, 2048, height=1, seed=seed)

# The check must tell this budget from one that is a third smaller.
weaker = advlib.Attack(eps=1).run(limit, few, targets, targeted=True)
learnt = trained_student(test_digits).detach()
right_budget = error(learnt, predicted_student(test_digits))
wrong_budget = error(learnt, advlib.wide_limit(weaker, targets, height=1)(test_digits))
assert right_budget < 0.25 < wrong_budget
print(f"The prediction misses the student's scores by {right_budget:.1%}.")
print(f"Made for a budget of 1, it would miss them by {wrong_budget:.1%}.")

# %% [markdown]
# ### At full size
#
# The [first figure](#wide-networks) does this on the 4,000 training digits of Figure 1, with its targets and its
# attack: ten steps of `advlib.pgd`, within the valid pixels. The trained teacher has 8,192 neurons and each student
# 2,048, with a seed of its own. The teacher gets more because gradients converge more slowly than scores. All have
# $s = 4$, since larger scores stand out more from the gates' noise. No number in the prediction is fitted to these
# networks. `python tools/record_wide.py` makes the record, in about a quarter of an hour on one core.

# %% tags=["hide-input"]
compared = pd.DataFrame(
    {"Predicted": predicted["true"], "Wide": wide["true"], "Width 32": narrow["true"]}
).join(figure_1["true"].rename("Figure 1"))
labels = [f"{scheme}, {budget:g}" for scheme, budget in compared.index]
table(compared.set_axis(labels).rename_axis("Accuracy (%)"), ".1f")

# %% [markdown]
# Each row names a student and a budget. Student D begins by answering the next class, as its pictures teach, and ends by
# answering the true one, as its perturbations teach. We find the budget at which the true class overtakes the next by
# interpolating between the two budgets around it. For Figure 1's networks that takes three more runs, of one seed.


# %% tags=["hide-input"]
def crossing(student):
    lead = student["true"] - student["next"]
    assert lead.is_monotonic_increasing and lead.iloc[0] < 0 < lead.iloc[-1]
    return np.interp(0, lead, lead.index)


misses = compared.iloc[:, 1:].sub(compared["Predicted"], axis=0)
students_d = [each.loc["D"] for each in (predicted, wide, narrow)]
students_d.append(pd.DataFrame(record["figure 1"]["crossing"]).set_index("eps"))
summary = pd.DataFrame({"D's crossing": map(crossing, students_d)}, index=compared.columns)
summary["Largest miss (points)"] = misses.abs().max()
table(summary, {"D's crossing": ".2f", "Largest miss (points)": ".1f"})

# %% [markdown]
# Width matters: with 32 neurons in teacher and students the miss is six times as large. The wide teacher's accuracy is
# predicted to a tenth of a point. Its attack is predicted less well: at a budget of 2, it reaches the target on 10 points fewer
# of the images than the limit's does. At the two settings where we doubled the epochs, R at 1 and D at 2, the wide students moved
# by less than a point. They are one run each, so we do not know their spread between seeds. That of Figure 1's students is
# up to 2 points (one standard deviation).
#
# Four of the eight close predictions are easy ones, of an accuracy under 5%.
# Where the curves are steep the wide students lag, and D crosses at a budget a tenth larger than predicted. Is that the
# teacher's noisy gradient, or the student? At the worst point we give trained students the *predicted* perturbations,
# which takes the teacher out.

# %% tags=["hide-input"]
worst = pd.DataFrame(book_record("wide-worst-point")["students"])
steps = {"Predicted": predicted.loc["D", "true"][1.5]}
for student in worst.itertuples():
    steps[f"Width {student.width:,}, $s = {student.height:g}$"] = 100 * student.true
steps["Width 2,048, $s = 4$, taught by the trained teacher"] = wide.loc["D", "true"][1.5]
steps = pd.Series(steps).rename_axis("Student D at budget 1.5")
table(steps.to_frame("Accuracy (%)"), ".1f", markdown=True)

# %% [markdown]
# The miss stays, so it is the student's. A student must fit labels that its pictures or its perturbations contradict,
# and 2,048 neurons seem too few to do so near their start. The premise offers two cures, more neurons or lower scores,
# and each brings the accuracy within 3 points. We found this after seeing the miss, and have tried it at this point
# alone, with one seed. The lower scores overshoot on the next class, which gets 4.6 points less than predicted.
#
# ## Why Figure 1's networks differ
#
# Figure 1's students learn less than predicted at middling budgets, and R learns more at the largest. Their networks leave
# Setting W.2 in several ways. They have two hidden layers, of 512 and 256 units. All layers train, and the teacher's weight
# decay wears away its random start. And they minimise the cross-entropy.
#
# To sort these out, let each kind of teacher teach each kind of student. Between the limit and Figure 1's network we put the
# same kernel under the cross-entropy, with a ridge of 0.01, solved numerically. It differs from the limit in its objective
# alone, that is, in loss and ridge. Rows are students and columns are teachers, with one seed.

# %% tags=["hide-input"]
names = {"limit": "Limit", "cross-entropy": "Limit, cross-entropy", "figure 1": "Figure 1"}
swaps = {
    (swap["scheme"], swap["teacher"]): swap["students"] | {"along": swap["along"]}
    for swap in record["figure 1"]["swaps"]
}
swaps = 100 * pd.DataFrame(swaps)


def taught(scheme, heading):
    found = swaps[scheme].loc[list(names), list(names)].rename(index=names, columns=names)
    return table(found.rename_axis(heading), ".1f")


taught("R", "Student R at budget 1 (%)")

# %% tags=["hide-input"]
taught("D", "Student D at budget 2 (%)")

# %% [markdown]
# **The pairing matters.** Under D, the limit's perturbations teach the limit well, and Figure 1's student hardly at all. The
# reverse fails too. This is no general law: under R, Figure 1's student learns as much from the limit as from its own teacher.
# For a clue, ask where the perturbations lie. The next table gives the share of their squared length
# along the 50 strongest of the digits' 784 principal axes.

# %% tags=["hide-input"]
along = swaps.loc["along"].unstack(0).loc[list(names)].rename(index=names).rename_axis("Teacher")
table(along[["R", "D"]].add_suffix(": share on 50 axes (%)"), ".1f")

# %% [markdown]
# The squared loss, at convergence, lifts the directions in which digits hardly vary (Exercise 3). So the limit pushes mostly
# along faint axes, where the pictures offer little competition, and a student with the same loss listens there. Figure 1's
# teacher pushes along the strong axes. The cross-entropy stops pulling at a sample once it is safely classified, and under D
# the pictures alone achieve that, so such a student has less reason to look further. These are readings of what we
# *observe*, and the tables support two conclusions.
#
# - **The objective alone can outweigh the whole miss.** Down the diagonal, changing it takes the prediction from 16 or 17 points
#   too high to 6 or 11 too low. That points to the loss, since the smaller ridge by itself raises the limit's
#   students. We tried it by itself in the student only, and not in the teacher.
# - **None of our kernels is Figure 1's student.** On its own teacher's perturbations it beats each of them. We have not
#   separated its depth from its freedom to learn features.
#
# ## The answer
#
# | Claim | Status |
# | --- | --- |
# | The teacher, the direction $q_1$ and the student's $T_2$, under the loss $-yf$ | Published as code. Derived here from Setting W.2, and checked |
# | The closed form of $\Gamma$, the terms $q_2$ and $T_1$, and ten classes at convergence | Derived here, and checked |
# | Scores converge like $m^{-1/2}$, and perturbations like $m^{-1/4}$ | Argued roughly, and fitted. With ten classes, trained scores fall more slowly up to width 4,096 |
# | At width 2,048, students' accuracies within 7 points, and D's interpolated crossing within 0.2 | Observed, in one run on one data set |
# | Figure 1's students up to 23 points off | Observed, over five seeds |

# %% tags=["remove-cell"]
off = misses.abs().round(1)
assert (off["Wide"] <= 3).sum() == 8 and len(off) == 12 and off["Wide"].max() == 7
assert off["Wide"].idxmax() == ("D", 1.5) and round(off["Figure 1"].max()) == 23
assert (compared["Predicted"][off["Wide"] <= 3] < 5).sum() == 4
assert round((wide - predicted).loc["D", "next"].abs().max()) == 8
assert ((predicted - wide)["fooled"][:, 2].round() == 10).all()
assert abs(swaps["R"].loc["figure 1", "limit"] - swaps["R"].loc["figure 1", "figure 1"]) < 1
assert round(off["Width 32"].max() / off["Wide"].max()) == 6
assert abs(record["wide"]["teacher"] - record["predicted"]["teacher"]) < 0.0011
assert (wide["true, twice the epochs"] - wide["true"]).abs().max() < 1
assert 1.5 < seeds.std()["true"].max() < 2
assert 0.17 < summary.iloc[1, 0] - summary.iloc[0, 0] < 0.2
assert abs(steps.iloc[1] - steps.iloc[4]) < 1 and (steps.iloc[2:4] - steps.iloc[0]).abs().max() < 3
assert round(predicted.loc["D", "next"][1.5] - 100 * worst["next"][1], 1) == 4.6
assert misses["Figure 1"]["R", 4] > 0 > misses["Figure 1"][:, 1].max()
assert record["figure 1"]["largest solver gap"] < 1e-4
for scheme, too_low in (("R", 6), ("D", 11)):
    found = swaps[scheme]
    own = found.loc["figure 1", "figure 1"]
    assert 15 < found.loc["limit", "limit"] - own < 18
    assert round(own - found.loc["cross-entropy", "cross-entropy"]) == too_low
    assert found.loc["small ridge", "limit"] > found.loc["limit", "limit"]
    assert found["figure 1"].drop("along").idxmax() == "figure 1"

# The record's prediction is still the one that this code makes.
full = advlib.wide_limit(data.x_train, data.y_train)
accuracy = advlib.measure(full, data.x_test, data.y_test).accuracy
assert abs(accuracy - record["predicted"]["teacher"]) < 0.003

# %% [markdown]
# ## Exercises
#
# **Exercise 1.** Part I's network has a leaky ReLU, whose gate is 1 or $\gamma$. Find $\Gamma$ for it. What becomes of
# Propositions W.3 and W.4 as $\gamma \to 1$?
#
# <details><summary>Solution</summary>
#
# The leaky gate is $\gamma + (1 - \gamma)\psi'$, and $\psi'$ has mean $1/2$. Multiply two of them and take the mean:
#
# $$
# \begin{aligned}
# \Gamma_\gamma &= \gamma^2 + \gamma(1 - \gamma) + (1 - \gamma)^2 \Gamma \\
# &= \gamma + (1 - \gamma)^2\, \frac{\pi - \omega}{2\pi} .
# \end{aligned}
# $$
#
# As $\gamma \to 1$ this tends to the constant 1. Then $q_2$ vanishes, every image gets the same push, and the
# two terms are Part I's, on any data. At $\gamma = 1/2$, the angle can move $\Gamma_\gamma$ only between $1/2$ and $5/8$.
#
# </details>
#
# **Exercise 2.** Take two equal classes, equal weights and a constant $\Gamma$, and flip every label, as D does. At
# what budget does the student change sides?
#
# <details><summary>Solution</summary>
#
# The teacher's normal is along $\bar q = \frac1N \sum_n y_n x_n$, which is half the gap between the class means.
# Put $y_n^{\rm adv} = -y_n$ into Proposition W.4. The labels sum to zero, so up to a positive factor
#
# $$
# T_1 + T_2 = \big(\varepsilon - \|\bar q\|\big) \Big\langle \frac{\bar q}{\|\bar q\|}, x\Big\rangle .
# $$
#
# The student is the teacher's opposite until $\varepsilon = \|\bar q\|$, where the pushed class means meet, and
# its copy after that. The code below tries this on trained networks, whose $\Gamma$ is only nearly constant.
#
# </details>

# %% tags=["hide-cell"]
half_gap = (y @ X / len(X)).norm()
teacher, _ = train(X, y, 1024)
normals, agreements = F.normalize(gradient(teacher, X)), []
for share in (0.8, 1.2):
    student, _ = train(X - share * half_gap * y[:, None] * normals, -y, 1024)
    agreements.append(float((student(fresh) * teacher(fresh) > 0).float().mean()))
    print(f"At {share} of that budget, they agree on {agreements[-1]:.1%} of the test images.")
assert agreements[0] < 0.2 and agreements[1] > 0.8

# %% [markdown]
# **Exercise 3.** Why does the squared loss push along faint directions? Take the linear kernel
# $H = \langle x, x'\rangle$ and one score. Write the normal of Proposition W.5 in the principal axes of the
# samples, and compare it with the normal under equal weights.
#
# <details><summary>Solution</summary>
#
# Let the samples be the rows of $X$. The normal is $X^\top\Lambda$, and
#
# $$
# X^\top (XX^\top + \tau I)^{-1} Y = (X^\top X + \tau I)^{-1} X^\top Y .
# $$
#
# Under equal weights it is $X^\top Y$. So convergence divides the component along an axis of variance $e$ by
# $Ne + \tau$. Every axis with $Ne$ well above $\tau$ is divided by its own variance, which lifts the faint ones
# against the strong. The student solves the same kind of system, and lifts them once more.
#
# </details>
