# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What a network learns from nearly orthogonal data
#
# Perturb each image so that a classifier leans towards a wrong label. Keep those labels, and train a new
# network on the result. On digits, that network goes on to classify *clean* images far better than
# chance, as the [Figure 1 chapter](fig1.ipynb) shows. How can wrong labels teach the right classifier?
#
# Kumano et al. study a model small enough to solve. We follow the workshop version of their paper, and
# its numbering, through Part I. This chapter asks the first question:
# **of all the networks that fit the data, which one does training choose?** The answer is a formula,
# and it will serve for both the first network, the *teacher*, and the second, the *student*. A few
# letters differ from the paper's, and the [notation page](../book/notation.md) translates them.

# %% tags=["parameters"]
n_samples = 50  # N; the dimension is 4N
gamma = 0.5  # the slope of the leaky ReLU
steps = 10000  # of gradient descent
seed = 0

# %% tags=["hide-cell"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from advlib import checks
from advlib.presentation.parameters import refuse_unknown_parameters
from advlib.presentation.style import BLUE, GREEN, GREY, ORANGE, RED, use_book_style
from advlib.presentation.tables import table
from advlib.theory.orthogonal import (
    Conditions,
    Network,
    boundary_weights,
    nearly_orthogonal,
    one_minus_cos,
    solve_boundary,
    train_network,
)

refuse_unknown_parameters(globals())
N = checks.integer("n_samples", n_samples, minimum=10)
gamma = checks.number("gamma", gamma, minimum=0.1, maximum=0.9)
steps = checks.integer("steps", steps, minimum=1000)
seed = checks.integer("seed", seed, minimum=0)
use_book_style()

# %% [markdown]
# ## The setting
#
# The data are $N$ samples $x_n \in \mathbb R^d$ with labels $y_n = \pm 1$. The network has one hidden
# layer of $m$ leaky-ReLU neurons and no biases:
#
# $$
# \begin{gathered}
# f(x) = \sum_{j=1}^m a_j\, \psi(\langle v_j, x\rangle), \\
# \psi(t) = \max(t, \gamma t), \quad 0 < \gamma < 1 .
# \end{gathered}
# $$
#
# The last layer is frozen. Half of the $a_j$ are $+1/\sqrt m$, and those neurons vote for the class
# $+1$. The other half are $-1/\sqrt m$. Only the matrix $V$, with rows $v_j$, is trained.
#
# > **Setting 3.1.** $V$ follows gradient flow on $\frac1N \sum_n \ell(y_n f(x_n))$, for unlimited time.
# > The loss is exponential, $\ell(t) = e^{-t}$, or logistic, $\ell(t) = \log(1 + e^{-t})$.
#
# Three numbers describe the data. The shortest sample has norm $R_{\min}$ and the longest
# $R_{\max}$. The largest overlap is $p_{\max} = \max_{n \ne i} |\langle x_n, x_i\rangle|$. We build
# samples of unequal length whose overlap is just within what the theorem below allows, give them
# random labels, and train. Gradient descent stands in for the flow. Its steps grow as the loss
# shrinks, since otherwise the limit would take exponentially long to appear.

# %%
rng = np.random.default_rng(seed)
d = 4 * N
norms = np.sqrt(d) * np.linspace(1.0, 1.3, N)
allowed = Conditions(N, norms.min(), norms.max(), 0.0, gamma).p_limit
X = nearly_orthogonal(N, d, p_max=0.99 * allowed, norms=norms, seed=rng)
y = rng.permutation(np.resize([1.0, -1.0], N))

untrained = train_network(X, y, gamma, steps=0, seed=seed)
trained = train_network(X, y, gamma, steps=steps, seed=seed)
before, after = (np.sum(y * network(X) > 0) for network in (untrained, trained))
print(f"The network has {len(trained.W)} neurons, and there are {N} samples in {d} dimensions.")
print(f"It fits {before} of them before training, and {after} after.")

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The output of a leaky-ReLU network on a plane through the origin, before and after training on nearly orthogonal samples: blue where it is positive, orange where negative, black where zero. After training the contours are still bent, so the network is not linear. But its boundary is straight."}, "image": {"alt": "Two contour maps. Before training the zero contour is irregular. After training it is one straight line, while the other contours have corners."}}
across = y @ X / np.linalg.norm(y @ X)
along = X.sum(axis=0) - (X.sum(axis=0) @ across) * across
along /= np.linalg.norm(along)
grid = np.linspace(-1, 1, 161)
plane = np.stack(np.meshgrid(0.3 * grid, grid), axis=-1).reshape(-1, 2)

fig, axes = plt.subplots(1, 2, sharey=True)
for ax, network, title in zip(
    axes, (untrained, trained), ("Before training", "After"), strict=True
):
    on_plane = Network(network.W @ np.stack([across, along], axis=1), gamma)
    output = on_plane(plane).reshape(len(grid), -1)
    output /= np.abs(output).max()
    for sign, colour in ((1, BLUE), (-1, ORANGE)):
        ax.contourf(0.3 * grid, grid, sign * output, [0, 2], colors=[colour], alpha=0.2)
        ax.contour(0.3 * grid, grid, sign * output, np.arange(0.12, 1, 0.12), colors=[colour])
    ax.contour(0.3 * grid, grid, output, [0], colors="black", linewidths=2)
    ax.set(title=title, xlabel=r"along $\Sigma_n\, y_n x_n$", xticks=[-0.3, 0, 0.3])
axes[0].set(ylabel=r"towards $\Sigma_n\, x_n$", yticks=[-1, 0, 1])
plt.show()

# %% [markdown]
# ## The theorem
#
# The straight line is no accident. The paper takes the following result from Frei et al.
# Theorem 3.2 is its short form and Theorem A.1 the long one.
#
# > **Theorems 3.2 and A.1.** Train as in Setting 3.1, on data with
# >
# > $$ p_{\max} \le \frac{\gamma^3 R_{\min}^4}{3 N R_{\max}^2}. $$
# >
# > Then $V$ converges in direction to a matrix $V^{\rm std}$ for which, at every sample,
# >
# > $$ y_n f(x_n) = 1 . \tag{4} $$
# >
# > Its first $m/2$ rows all equal $v_+$ and the rest all equal $v_-$. With $\sum_\pm$ for a sum over the
# > class $\pm1$,
# >
# > $$ \sqrt m\, v_+ = \textstyle\sum_+ \lambda_n x_n - \gamma \sum_- \lambda_n x_n , \tag{5} $$
# >
# > $$ \sqrt m\, v_- = \textstyle\sum_- \lambda_n x_n - \gamma \sum_+ \lambda_n x_n . \tag{6} $$
# >
# > Every weight lies in the interval
# >
# > $$ \frac{1}{2R_{\max}^2} < \lambda_n < \frac{3}{2\gamma^2R_{\min}^2} , $$
# >
# > and the network has the sign of a linear function:
# >
# > $$ \begin{gathered} f^{\rm bdy}(x) = \langle q, x\rangle, \\ q = \sum_n \lambda_n y_n x_n . \end{gathered} \tag{7} $$
#
# In words: the network classifies $x$ by a weighted vote of the training samples. Every sample
# votes, and the ratio between two weights is bounded in terms of $\gamma$ and $R_{\max}/R_{\min}$ alone.
#
# ## Derivation
#
# **The imported step.** Multiplying $V$ by a positive number multiplies $f$ by that number. So once
# the data are fitted, the loss can always be lowered by growing $V$, and only the direction of $V$
# can settle. We take one fact from Frei et al. without proof. Under the assumption, gradient flow
# does fit the data, and its direction converges to a Karush–Kuhn–Tucker (KKT) point of
#
# $$
# \begin{gathered}
# \text{minimise } \tfrac12 \|V\|_F^2 \\
# \text{subject to } y_n f(x_n) \ge 1 \text{ for all } n .
# \end{gathered}
# $$
#
# At a KKT point the constraints hold, and the gradient of the objective is a combination of the
# constraints' gradients, with multipliers $\lambda_n \ge 0$. A multiplier is zero unless its
# *margin* $y_n f(x_n)$ is exactly 1. Written out for neuron $j$,
#
# $$
# v_j = a_j \sum_i \lambda_i y_i\, \psi'_{ji}\, x_i ,
# $$
#
# where $\psi'_{ji}$ is the slope of $\psi$ at $\langle v_j, x_i\rangle$. It is $1$ or $\gamma$, or
# anything between at the kink. The rest we can prove.
#
# **Step 1: each sample mostly sees itself.** Take the inner product with $x_n$, and set the term
# $i = n$ apart:
#
# $$
# \begin{gathered}
# \langle v_j, x_n\rangle = a_j y_n \bigl( \lambda_n \psi'_{jn} \|x_n\|^2 + e_{jn} \bigr), \\
# |e_{jn}| \le E := N \Lambda\, p_{\max} .
# \end{gathered}
# $$
#
# Here $\Lambda$ is the largest multiplier, and $e_{jn}$ collects the other samples. If $e_{jn}$ were
# zero, neuron $j$ would add $\lambda_n \|x_n\|^2/m$ to the margin, times $\psi'_{jn}$ if it votes
# for $y_n$ and times $\gamma\psi'_{jn}$ if not. Both factors lie in $[\gamma^2, 1]$. Since the slope
# of $\psi$ is at most 1, restoring $e_{jn}$ changes that share by at most $E/m$. Sum over neurons:
#
# $$
# \begin{aligned}
# y_n f(x_n) &\ge \gamma^2 \lambda_n \|x_n\|^2 - E , \\
# y_n f(x_n) &\le \lambda_n \|x_n\|^2 + E .
# \end{aligned}
# $$
#
# **Step 2: no multiplier is large.** As $V \ne 0$, we have $\Lambda > 0$, so the sample with
# multiplier $\Lambda$ has margin 1. The assumption gives $N p_{\max} \le \gamma^3 R_{\min}^2/3$. The
# first inequality becomes
#
# $$
# \begin{gathered}
# 1 \ge \Lambda \gamma^2 R_{\min}^2 \Bigl(1 - \frac\gamma3\Bigr), \\
# \text{so}\quad \Lambda < \frac{3}{2\gamma^2 R_{\min}^2} .
# \end{gathered}
# $$
#
# Put this and the assumption into the definition of $E$. We shall use the result often:
#
# $$
# E < \frac{\gamma R_{\min}^2}{2 R_{\max}^2} \le \frac\gamma2 .
# $$
#
# **Step 3: no multiplier is small.** Every margin is at least 1, so the second inequality gives
# $\lambda_n \|x_n\|^2 \ge 1 - E > 1/2$. That is the lower end of the interval. Every multiplier is
# thus positive, and every margin is exactly 1. That is Eq 4.
#
# **Step 4: the slopes are known.** Now $\lambda_n \psi'_{jn} \|x_n\|^2 > \gamma/2 > E$. By step 1,
# $\langle v_j, x_n\rangle$ has the sign of $a_j y_n$: *each sample activates the neurons of its own
# class, and no others*. So $\psi'_{jn}$ is 1 for those neurons and $\gamma$ for the rest. Putting
# these slopes into the formula for $v_j$ gives Eq 5 and Eq 6. With two distinct rows, $V^{\rm std}$ has
# rank at most two.
#
# **Step 5: the boundary is linear.** With only two kinds of neuron,
#
# $$
# f(x) = \frac{\sqrt m}{2} \bigl[ \psi(\langle v_+, x\rangle) - \psi(\langle v_-, x\rangle) \bigr] .
# $$
#
# Since $\psi$ is strictly increasing, this has the sign of $\langle v_+ - v_-, x\rangle$. Subtracting
# Eq 6 from Eq 5 gives $\sqrt m\,(v_+ - v_-) = (1 + \gamma)\, q$. $\square$
#
# ## A linear system for the weights
#
# The paper leaves $\lambda$ unknown, and its Appendix C regards it as out of practical reach. But
# step 4 has removed the only nonlinearity. For a sample with $y_n = +1$, Eq 4 reads
#
# $$
# 1 = \frac{\sqrt m}{2} \bigl[ \langle v_+, x_n\rangle - \gamma \langle v_-, x_n\rangle \bigr] .
# $$
#
# In $\sqrt m\,(v_+ - \gamma v_-)$, the coefficient of $\lambda_i x_i$ is $1 + \gamma^2$ if
# $y_i = +1$, and $-2\gamma$ if not. The other class is the mirror image. So
#
# $$
# \begin{gathered}
# K\lambda = \mathbf 1, \\
# K_{ni} = \langle x_n, x_i\rangle \times
# \begin{cases} (1 + \gamma^2)/2 & y_n = y_i, \\ -\gamma & y_n \ne y_i . \end{cases}
# \end{gathered}
# $$
#
# In each row of $K$ the diagonal entry outweighs all the others together, because
# $N p_{\max} < R_{\min}^2$ and $\gamma \le (1 + \gamma^2)/2$. Such a matrix is invertible. So there is
# only one KKT point, wherever training starts. For orthogonal samples $K$ is diagonal, and
#
# $$
# \lambda_n = \frac{2}{(1 + \gamma^2) \|x_n\|^2} .
# $$
#
# `boundary_weights` solves this system. `solve_boundary` also returns $q$, the matrix
# $V^{\rm std}$, and a status that says how far to trust them.
#
# ## The check
#
# We have two routes to the same matrix. One is the solve. The other is gradient descent from a
# random start, which knows nothing about $K$. We compare directions by $1 - \cos$, treating each
# matrix as one long vector. (The code calls a network's hidden layer `W`, as the paper does.)

# %%
boundary = solve_boundary(X, y, gamma)
V_std = boundary.network().W
assert boundary.status == "guaranteed"
assert np.allclose(y * boundary.network()(X), 1)  # Eq 4

checkpoints = [steps // 1000, steps // 100, steps // 10, steps]
runs = {
    loss: [train_network(X, y, gamma, loss=loss, steps=t, seed=seed) for t in checkpoints]
    for loss in ("exponential", "logistic")
}
gaps = {loss: [one_minus_cos(net.W, V_std) for net in nets] for loss, nets in runs.items()}
# V grows like t while its random start stays put, so 1 - cos falls like 1/t^2.
assert all(gap[-1] <= 1e-6 * (10000 / steps) ** 2 for gap in gaps.values())
shown = pd.DataFrame(gaps, index=pd.Index(checkpoints, name="Steps"))
table(shown.rename(columns=lambda loss: f"1 − cos, {loss} loss"), ".0e")

# %% [markdown]
# The theorem makes three more promises: rank at most two, a linear boundary, and weights inside their
# interval. For the last, we read $\lambda$ off the *trained* network. We scale it to a mean margin
# of 1, and write $V^\top a = \frac{1 + \gamma}{2} q$ as a combination of the samples.

# %%
spectra = [np.linalg.svd(net.W, compute_uv=False) for net in (untrained, trained)]
spectra = [values / values[0] for values in spectra]

points = rng.standard_normal((2000, d))
same_sign = np.mean(np.sign(trained(points)) == np.sign(points @ boundary.q))

q_trained = 2 / (1 + gamma) * trained.normal / np.mean(y * trained(X))
from_training = y * np.linalg.solve(X @ X.T, X @ q_trained)
from_solve = boundary_weights(X, y, gamma)
low, high = boundary.conditions.weight_interval

# What is left of the start, relative to V, is the angle between the two routes.
angle = np.sqrt(2 * gaps["exponential"][-1])
assert spectra[1][2] < 2 * angle < spectra[1][1]
# Only points within that angle of the boundary can differ; 0.005 allows for sampling.
assert same_sign >= 0.995 - angle
# The angle is a typical relative error in one weight, and this tests the worst of N.
assert np.allclose(from_training, from_solve, rtol=10 * angle, atol=0)
assert low < from_training.min() and from_training.max() < high
print("The largest singular values are as", " : ".join(f"{s:.4f}" for s in spectra[1][:3]) + ".")
print(f"The network has the sign of Eq 7 at a share {same_sign:.3f} of random points.")
print(f"Times d, the weights run from {d * from_solve.min():.2f} to {d * from_solve.max():.2f}.")
print(f"The theorem allows {d * low:.2f} to {d * high:.2f}.")

# %% tags=["hide-input"] mystnb={"figure": {"caption": "A leaky-ReLU network trained on nearly orthogonal samples, against the linear solve. Left: its hidden layer approaches the solved direction under both losses. Middle: two of its singular values survive. Right: the trained weights (dots) lie on the solved ones (line), inside the interval of Theorem 3.2 (shaded)."}, "image": {"alt": "Three panels: the gap falling with the number of steps, singular values before and after training, and the weights against the samples' norms."}}
fig, (left, middle, right) = plt.subplots(1, 3, figsize=(7.4, 2.9))
for (loss, gap), style in zip(gaps.items(), ("o-", "x--"), strict=True):
    left.loglog(checkpoints, gap, style, label=loss)
left.set(xlabel="steps", ylabel=r"$1 - \cos(V, V^{\rm std})$")
left.legend(loc="lower left", fontsize="small")
for values, label, colour in zip(spectra, ("before", "after"), (GREY, BLUE), strict=True):
    middle.semilogy(np.arange(1, len(values) + 1), values, ".", color=colour, label=label)
middle.set(xlabel="index", ylabel="singular value / largest")
middle.legend(loc="center right", fontsize="small")
right.axhspan(d * low, d * high, color=GREEN, alpha=0.15, linewidth=0)
right.plot(norms / np.sqrt(d), d * from_training, ".", color=BLUE)
right.plot(norms / np.sqrt(d), d * from_solve, color=ORANGE, linewidth=1)
right.set(xlabel=r"$\|x_n\| / \sqrt{d}$", ylabel=r"$d\,\lambda_n$", ylim=(0, None))
plt.show()

# %% [markdown]
# ## Breaking the assumption
#
# The assumption was used to reach steps 3 and 4. We can test their conclusions directly on the
# solution of $K\lambda = \mathbf 1$, which gives three cases.
#
# | Status | Meaning |
# | --- | --- |
# | `guaranteed` | The assumption holds. Training converges to this solution. |
# | `exact` | The assumption fails, but $\lambda > 0$ and each sample activates its own class's neurons alone. This is still a KKT point, though nothing here proves that it is the only one. |
# | `approximate` | Neither. The solution is not that KKT point, and `boundary_weights` warns. |
#
# Now draw 30 independent Gaussian samples in a range of dimensions, with $\gamma = 0.2$.

# %%
rng = np.random.default_rng(seed)
sweep = []
dimensions = pd.Index([30, 60, 120, 480, 2000, 8000], name="Dimension")
for dimension in dimensions:
    gaussian, labels = rng.standard_normal((30, dimension)), np.resize([1.0, -1.0], 30)
    solved = solve_boundary(gaussian, labels, 0.2)
    gap = one_minus_cos(train_network(gaussian, labels, 0.2, steps=10000).W, solved.network().W)
    excess = solved.conditions.p_max / solved.conditions.p_limit
    sweep.append((excess, gap, solved.status))

assert sweep[0][2] == "approximate" and sweep[0][1] > 1e-3  # the check fails, by a wide margin
assert sweep[-1][2] == "exact" and sweep[-1][1] <= 1e-6
columns = ["Overlap over its limit", "1 − cos", "Status"]
table(pd.DataFrame(sweep, dimensions, columns), {columns[0]: ".0f", columns[1]: ".0e"})

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The gap between the linear solve and a trained network, for 30 Gaussian samples in six dimensions $d$, with $\\gamma = 0.2$. The limit of Theorem 3.2 is 1 on the horizontal axis. On these samples the solve stays exact far beyond it, and parts from training where its status changes. The dotted line is the tolerance of the check."}, "image": {"alt": "The gap between solve and training against the overlap. Exact cases lie below the tolerance and approximate ones far above it."}}
fig, ax = plt.subplots(figsize=(7, 2.8))
for status, marker, colour in (("exact", "o", BLUE), ("approximate", "s", RED)):
    points = np.array([row[:2] for row in sweep if row[2] == status])
    ax.loglog(*points.T, marker, color=colour, label=status)
ax.axhline(1e-6, color=GREY, linestyle=":")
ax.set(xlabel=r"$p_{\max}$ / what Theorem 3.2 allows", ylabel=r"$1 - \cos$", xlim=(1, None))
ax.legend(loc="upper left")
plt.show()

# %% [markdown]
# Some orthogonality is needed, then, but these Gaussian samples need far less than the theorem asks for.
# Their overlaps have random signs and largely cancel, while the theorem must allow for overlaps that all
# pull one way. This is a simulation of one kind of data. Exercise 2 shows how much the theorem's own
# assumption would ask of it.
#
# ## The same theorem for the student
#
# The proof never asked where the samples came from, or whether their labels were right.
#
# > **Corollaries 3.3 and A.2.** Let $(x_n^{\rm adv}, y_n^{\rm adv})$ be $N^{\rm adv}$ perturbed
# > samples with their target labels. If they meet the assumption of Theorem 3.2, with their own
# > $R_{\min}^{\rm adv}$, $R_{\max}^{\rm adv}$ and $p_{\max}^{\rm adv}$, then its conclusions hold. The
# > trained network has the sign of
# >
# > $$ f^{\rm bdy}_{\rm adv}(x) = \sum_n \lambda_n^{\rm adv} y_n^{\rm adv} \langle x_n^{\rm adv}, x\rangle . $$
#
# To prove it, rename the data. Where should we push the samples, and how far may we push them? The
# [next chapter](student_boundary.ipynb) answers both, and checks this corollary on trained students.
#
# ## Verdict
#
# **Theorems 3.2 and A.1 hold.** Convergence to a KKT point is imported; the rest is derived above.
# **Corollaries 3.3 and A.2 hold.** Our copy has two misprints in them: read $N^{\rm adv}$ for $N$ in A.2,
# and square $R_{\min}^{\rm adv}$ in the interval of 3.3. Under the same assumption, one linear solve gives
# the weights. All the verdicts are gathered on [one page](../book/verdicts.md).
#
# ## Exercises
#
# **Exercise 1.** Take two samples of unit length, with opposite labels and inner product
# $p_{\max} > 0$. Find $\lambda$. For which overlaps is the solve exact? Compare with what the
# theorem allows at $\gamma = 1/2$.
#
# <details><summary>Solution</summary>
#
# By symmetry the two weights are equal, so
#
# $$
# \Bigl(\frac{1 + \gamma^2}{2} - \gamma\, p_{\max}\Bigr) \lambda = 1 .
# $$
#
# By Eq 5, a sample gives its own neurons an input proportional to $1 - \gamma p_{\max}$, which is positive.
# By Eq 6 it gives the others $p_{\max} - \gamma$. So the solve is exact for $p_{\max} < \gamma$. The
# theorem asks for $p_{\max} \le \gamma^3/6$. At $\gamma = 1/2$ these limits are $1/2$ and $1/48$.
#
# </details>

# %% tags=["hide-cell"]
for p_max in (0.02, 0.03, 0.49, 0.51):
    pair = solve_boundary([[1, 0], [p_max, np.sqrt(1 - p_max**2)]], [1, -1], 0.5)
    assert np.allclose(pair.weights, 1 / (0.625 - 0.5 * p_max))
    assert (pair.status == "approximate") == (p_max > 0.5)
    print(f"At an overlap of {p_max}, the weight is {pair.weights[0]:.3f} ({pair.status}).")

# %% [markdown]
# **Exercise 2.** The paper calls near-orthogonality a common property of high-dimensional data. Roughly how
# large must $d$ be for $N$ independent standard Gaussian samples to meet the assumption? Use the
# rule that the largest of $M$ standard Gaussians is about $\sqrt{2 \log M}$.
#
# <details><summary>Solution</summary>
#
# The norms are close to $\sqrt d$, and each of the roughly $N^2$ inner products has standard deviation
# $\sqrt d$. So $p_{\max} \approx 2\sqrt{d \log N}$. Setting this equal to $\gamma^3 d/(3N)$ gives
#
# $$
# d \approx 36\, N^2 \log N / \gamma^6 .
# $$
#
# The dimension must grow faster than $N^2$. The code tries a tenth of this estimate, and four times it.
#
# </details>


# %% tags=["hide-cell"]
def dimension_needed(count, slope):
    return 36 * count**2 * np.log(count) / slope**6


for factor in (0.1, 4):
    shape = (10, int(factor * dimension_needed(10, 0.9)))
    holds = Conditions.of(np.random.default_rng(seed).standard_normal(shape), 0.9).theorem_3_2
    assert holds == (factor > 1)
    print(f"With N = 10, gamma = 0.9 and d = {shape[1]}, it {'holds' if holds else 'fails'}.")
print(f"N = 50,000 and gamma = 0.5 would need about d = {dimension_needed(50_000, 0.5):.0e}.")

# %% [markdown]
# **Exercise 3.** Suppose that every label is $+1$. What is the rank of $V^{\rm std}$? Does the network
# answer $+1$ everywhere?
#
# <details><summary>Solution</summary>
#
# Eq 5 and Eq 6 give $v_- = -\gamma v_+$, so the rank is one. The boundary is still a hyperplane through the
# origin. So the network answers $-1$ on half of the space, and in particular at every $-x_n$.
#
# </details>

# %% tags=["hide-cell"]
one_class = solve_boundary(X, np.ones(N), gamma).network()
rank = np.linalg.matrix_rank(one_class.W)
assert rank == 1 and np.all(one_class(-X) < 0)
print(f"The rank is {rank}, and {np.sum(one_class(-X) < 0)} of the {N} negated samples get -1.")
