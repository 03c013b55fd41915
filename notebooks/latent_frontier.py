# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Past the paper: the exact frontier
#
# Javanmard and Mehrabi show that the trade-off between accuracy and robustness vanishes in a limit.
# **How large is it before the limit, and which classifiers make the best compromises?** For the
# Gaussian mixture and linear rules we can answer exactly. We then change the attacker's norm, and find
# that redundancy no longer makes attacks harmless. Nothing in this chapter is claimed in their paper,
# and the propositions, marked F for frontier, are numbered by us. The most robust rules for Gaussian
# classes are [known from other work](#no-classifier-does-better).
#
# Throughout, the classes are balanced, $\varphi$ is the identity, $W$ has independent columns and
# $\mu \ne 0$.

# %% tags=["parameters"]
eps = 1.0  # the L2 budget, from 0.1 to 2; the last section uses a fifth of it
seed = 0

# %% tags=["hide-cell"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize, nnls
from scipy.special import ndtr

from advlib import GaussianMixture, checks
from advlib.presentation.parameters import refuse_unknown_parameters
from advlib.presentation.style import BLUE, GREEN, GREY, ORANGE, RED, use_book_style
from advlib.presentation.tables import table

refuse_unknown_parameters(globals())
eps = checks.number("eps", eps, minimum=0.1, maximum=2)
rng = np.random.default_rng(checks.integer("seed", seed, minimum=0))
use_book_style()

# %% [markdown]
# ## Where a trade-off comes from
#
# Our example has three independent features. The third is the most informative, but $W$ shrinks it,
# so that an attacker can easily overwrite it. The first is less informative but large. An accurate
# rule leans on the third, and a robust rule on the first.
#
# The *frontier* is the set of rules that cannot be improved in one risk without losing in the
# other. We will show that, among linear rules, it is the path of ridge regression:
#
# $$
# \begin{aligned}
# \theta_t &= (WW^\top + tI)^{-1}W\mu \\
# &= W(W^\top W + tI)^{-1}\mu.
# \end{aligned}
# $$
#
# The second form also makes sense at $t = 0$, where it is the Bayes rule $\theta^*$. Raising $t$
# turns down the directions with small singular values first.


# %%
def ridge(model, t):
    return model.W @ np.linalg.solve(model.W.T @ model.W + t * np.eye(model.k), model.mu)


def frontier(model, budget, points=1000):
    """Rules from the most accurate to the most robust. The budget must be below |W mu|."""
    # t |theta_t| is at least |W mu| t / (sigma_max^2 + t), which brackets the last t.
    largest, length = np.linalg.norm(model.W, 2), np.linalg.norm(model.W @ model.mu)
    ceiling = 2 * budget * largest**2 / (length - budget)
    last = brentq(lambda t: t * np.linalg.norm(ridge(model, t)) - budget, 0, ceiling)
    return [ridge(model, t) for t in last * np.linspace(0, 1, points) ** 3]


def both_risks(model, rules, budget, **options):
    found = [model.risks(theta, budget, **options) for theta in rules]
    return np.array([(risks.standard, risks.adversarial) for risks in found])


W, mu = np.diag([3.0, 1.0, 0.3]), np.array([0.8, 0.8, 1.2])
model = GaussianMixture(W, mu)
rules = frontier(model, eps)
curve = both_risks(model, rules, eps)
cloud = both_risks(model, rng.normal([1, 1, 1], 1, size=(4000, 3)), eps)

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The exact risks of 4,000 random linear rules in a balanced Gaussian mixture with $W = \\operatorname{diag}(3, 1, 0.3)$ and $\\mu = (0.8, 0.8, 1.2)$, at an $\\ell_2$ budget of $\\varepsilon = 1$. The ridge path bounds them from below and from the left."}, "image": {"alt": "A cloud of grey dots in the plane of standard and adversarial risk. A blue curve runs along its lower left edge from the Bayes rule, high on the left, to the most robust rule, low on the right."}}
plt.plot(*cloud.T, ".", ms=2, color=GREY, alpha=0.5, label="random rules")
plt.plot(*curve.T, color=BLUE, lw=2, label="frontier")
for end, name, style, colour in [(0, "most accurate", "o", RED), (-1, "most robust", "s", GREEN)]:
    plt.plot(*curve[end], style, color=colour, label=name)
plt.gca().set(xlabel="standard risk", ylabel="adversarial risk", xlim=(0.03, 0.3))
plt.legend(loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()

# %% tags=["hide-input"]
ends = {
    name: [*curve[end], *rules[end] / np.linalg.norm(rules[end])]
    for name, end in [("Most accurate", 0), ("Most robust", -1)]
}
labels = ["SR", "AR", *(f"Weight of feature {j}" for j in (1, 2, 3))]
table(pd.DataFrame(ends, index=labels), ".4f")

# %% [markdown]
# ## The frontier of linear rules
#
# > **Proposition F.1.** Let $0 < \varepsilon < \|W\mu\|$, and let $t^*$ solve
# > $t\|\theta_t\| = \varepsilon$. Among rules $\operatorname{sign}(\theta^\top x)$, the frontier of
# > $(\mathrm{SR}, \mathrm{AR})$ is traced by $\theta_t$ for $0 \le t \le t^*$.
#
# ### Derivation
#
# For any budget $\varepsilon' \ge 0$, define
#
# $$
# J_{\varepsilon'}(\theta) = \frac{\theta^\top W\mu - \varepsilon'\|\theta\|}{\|W^\top\theta\|}.
# $$
#
# [The exact formula](latent_risks.ipynb#exact-risks-of-an-affine-rule) says that
# $\mathrm{SR} = \Phi(-J_0)$ and $\mathrm{AR} = \Phi(-J_\varepsilon)$, so we want both large. (A
# rule with $W^\top\theta = 0$ ignores the data, and has both risks at least $1/2$.)
#
# 1. *Each $\theta_t$ maximises one $J_{\varepsilon'}$.* By its definition,
#    $W\mu = WW^\top\theta_t + t\theta_t$. Multiply by any $\theta$ and apply Cauchy–Schwarz to each
#    term:
#
#    $$
#    \begin{aligned}
#    \theta^\top W\mu \le {} &\|W^\top\theta\|\,\|W^\top\theta_t\| \\
#    &+ t\|\theta_t\|\,\|\theta\|.
#    \end{aligned}
#    $$
#
#    With $\varepsilon' = t\|\theta_t\|$ this reads $J_{\varepsilon'}(\theta) \le \|W^\top\theta_t\|$, and
#    $\theta = \theta_t$ gives equality.
# 2. *$\varepsilon'$ runs from $0$ to $\varepsilon$.* Along the singular direction with value $\sigma_j$,
#    the vector $t\theta_t$ is $W\mu$ multiplied by $t/(\sigma_j^2 + t)$. So $\varepsilon'$ rises
#    continuously from $0$ towards $\|W\mu\|$, and passes $\varepsilon$ exactly once, at $t^*$.
# 3. *No rule beats a point of the path.* For $0 < \varepsilon' < \varepsilon$,
#
#    $$
#    J_{\varepsilon'} = \Big(1 - \frac{\varepsilon'}\varepsilon\Big)J_0 + \frac{\varepsilon'}\varepsilon J_\varepsilon.
#    $$
#
#    A rule that was better in one risk and no worse in the other would have a larger $J_{\varepsilon'}$,
#    against step 1. At $t = t^*$, equality in step 1 makes $\theta$ a multiple of $\theta_t$, so no
#    other rule is as robust. At $t = 0$, it makes $W^\top\theta$ a multiple of $\mu$. Scale $\theta$
#    so that $W^\top\theta = \mu$: the shortest solution, and so the most robust, is $\theta^*$.
# 4. *The path misses nothing.* Take any rule. If its $J_0$ is at most that of $\theta_{t^*}$, then
#    $\theta_{t^*}$ is at least as good in both risks. Otherwise, by continuity, some $\theta_t$ has
#    the same $J_0$, and by step 3 its $J_\varepsilon$ is no smaller. $\square$
#
# ### No classifier does better
#
# The accurate end of the path is the best of all classifiers, by Proposition 2.1. So is the robust
# end. To see it, let the attacker use one fixed strategy, whatever the classifier: add
# $-y\,t^*\theta_{t^*}$, which has length $\varepsilon$. The class centres move to
#
# $$
# \pm(W\mu - t^*\theta_{t^*}) = \pm W(W^\top\theta_{t^*}).
# $$
#
# The attacked samples form a new mixture, with $W^\top\theta_{t^*}$ in place of $\mu$. No
# classifier errs on it less often than its Bayes risk, $\Phi(-\|W^\top\theta_{t^*}\|)$. By step 1,
# that is exactly the adversarial risk of $\theta_{t^*}$. If $\varepsilon \ge \|W\mu\|$, adding
# $-yW\mu$ makes the two classes identical, and every classifier has $\mathrm{AR} \ge 1/2$.
#
# That linear rules are the most robust for Gaussian classes is known: see Bhagoji et al. (2019).
# Dobriban et al. (2020) derive the most robust rules for classes with the same noise in every
# direction, under $\ell_2$ and $\ell_\infty$ and for any imbalance, and find a trade-off that grows with
# the imbalance. Ours has another source, since the classes are balanced and $W$ makes the noise uneven.
# Between the two ends, we claim optimality only among linear rules without a bias.
#
# ### The check
#
# No random rule may beat a point of the path in both risks. And a search that knows
# nothing of ridge regression, minimising a weighted sum of the risks, must end on the path. Then we
# break the assumption of balanced classes. With $p_+ = 0.9$, rules without a bias have the same risks
# as before, but with a bias the robust end improves in both risks.

# %%
beats = (cloud[:, None] < curve - 1e-12).all(axis=2)
assert not beats.any()

rows = {}
for weight in (0.0, 0.1, 0.3, 1.0):
    mix = np.array([1 - weight, weight])
    found = min(
        minimize(
            lambda theta, mix=mix: both_risks(model, [theta], eps)[0] @ mix,
            start,
            method="Nelder-Mead",
            options={"xatol": 1e-6, "fatol": 1e-12},
        ).fun
        for start in np.eye(3) + 0.1  # the sum can have local minima
    )
    rows[weight] = found, (curve @ mix).min()
    # The path is sampled at 1000 points, so the search may come in just under it.
    assert -1e-9 < rows[weight][1] - found < 1e-5

skewed = both_risks(GaussianMixture(W, mu, p=0.9), [rules[-1]], eps, bias=np.log(9) / 2)[0]
assert (skewed < curve[-1]).all()
print(f"With p₊ = 0.9 and a bias, the robust end has SR {skewed[0]:.4f} and AR {skewed[1]:.4f}.")
columns = ["Best found by search", "Best on the path"]
table(pd.DataFrame(rows, index=columns).T.rename_axis("Weight on AR"), ".5f")

# %% [markdown]
# ## The frontier shrinks to a point
#
# Both risks along the frontier lie between $\mathrm{SR}(h^*)$ and $\mathrm{AR}(h^*)$. So
# Eq 16 confines it to a
# square of side $\varepsilon/(\sqrt{2\pi}\sigma)$, where $\sigma = \sigma_{\min}(W)$. In fact it
# shrinks much faster. For large $\sigma$, most of the Bayes rule's boundary risk is a cost that
# *every* rule pays, and only the remainder can be traded.
#
# > **Proposition F.2.** Let $0 < \varepsilon < \|W\mu\|$, and let $h_\varepsilon$ be the robust end
# > of the frontier. Then
# >
# > $$ \begin{aligned} \mathrm{AR}(h^*) - \mathrm{AR}(h_\varepsilon) &\le B/2, \\ \mathrm{SR}(h_\varepsilon) - \mathrm{SR}(h^*) &\le 2B, \end{aligned} $$
# >
# > where $B = \varepsilon^2/(\sqrt{2\pi}\,\|\mu\|\,\sigma^2)$.
#
# ### Derivation
#
# Both rules lie in the range of $W$. Scale each so that $u = W^\top\theta$ is a
# unit vector. Then $\theta = W(W^\top W)^{-1}u$, and
#
# $$
# J_0 = \mu^\top u, \qquad J_\varepsilon = \mu^\top u - \varepsilon\|\theta\|.
# $$
#
# The Bayes rule has $u^* = \mu/\|\mu\|$. Let the robust rule's $u$ be at distance $\Delta$ from it.
# For unit vectors $\Delta^2 = 2 - 2u^\top u^*$, so $J_0$ falls by exactly $\|\mu\|\Delta^2/2$. The
# map from $u$ to $\theta$ stretches by at most $1/\sigma$, so $\|\theta\|$ falls by at most
# $\Delta/\sigma$. The gain in $J_\varepsilon$ is therefore at most
#
# $$
# \frac{\varepsilon\Delta}{\sigma} - \frac{\|\mu\|\Delta^2}{2}
# \le \frac{\varepsilon^2}{2\|\mu\|\sigma^2}.
# $$
#
# The gain is not negative, so $\Delta \le 2\varepsilon/(\|\mu\|\sigma)$, and the fall in $J_0$ is
# at most $2\varepsilon^2/(\|\mu\|\sigma^2)$. Finally, the slope of $\Phi$ is at most
# $1/\sqrt{2\pi}$. $\square$
#
# ### The check
#
# We scale up the example's $W$, and compare both ends of the frontier with the bounds. The last
# doubling of $\sigma$ must also halve the boundary risk, and quarter the trade-off.

# %%
rows = {}
for sigma in 0.3 * 2.0 ** np.arange(9):
    scaled = GaussianMixture(sigma / model.sigma_min * W, mu)
    accurate, robust = both_risks(scaled, frontier(scaled, eps, 2), eps)
    rows[sigma] = accurate[1] - accurate[0], accurate[1] - robust[1], robust[0] - accurate[0]
sizes = pd.DataFrame(rows, index=["BR of the Bayes rule", "AR gained", "SR paid"]).T.rename_axis(
    "σ"
)
unit = eps**2 / (np.sqrt(2 * np.pi) * np.linalg.norm(mu) * sizes.index.to_numpy() ** 2)
assert sizes["AR gained"].between(0, unit / 2).all() and sizes["SR paid"].between(0, 2 * unit).all()
# The next order in eps / sigma is below 3 per cent there.
assert np.allclose(sizes.iloc[-2] / sizes.iloc[-1], [2, 4, 4], rtol=0.05)
table(sizes.iloc[::2], ".2e")

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The three-feature Gaussian mixture as $W$ is scaled up, at an $\\ell_2$ budget of $\\varepsilon = 1$. Left: the frontier of linear rules, with a dot at the Bayes rule. Right: the Bayes rule's boundary risk falls as $1/\\sigma$, but what the robust end gains in adversarial risk, and pays in standard risk, falls as $1/\\sigma^2$. Dashed lines are the bounds of Proposition F.2."}, "image": {"alt": "Left, four frontier curves that get shorter and lower as sigma grows. Right, log-log lines against sigma; the two measures of the trade-off fall twice as steeply as the boundary risk and stay under their dashed bounds."}}
fig, (left, right) = plt.subplots(1, 2, figsize=(7, 3.6))
for scale, colour in zip((1, 2, 4, 16), plt.cm.cividis([0, 0.3, 0.6, 0.85]), strict=True):
    scaled = GaussianMixture(scale * W, mu)
    path = both_risks(scaled, frontier(scaled, eps, 40), eps)
    left.plot(
        *path.T, "-o", ms=4, markevery=[0], color=colour, label=f"$\\sigma = {scaled.sigma_min:g}$"
    )
left.set(xlabel="standard risk", ylabel="adversarial risk", ylim=0)
left.legend()

for name, colour, factor in zip(sizes, (RED, ORANGE, BLUE), (None, 0.5, 2), strict=True):
    right.loglog(sizes[name], color=colour, label=name)
    if factor:
        right.loglog(sizes.index, factor * unit, "--", color=colour, lw=1)
right.set(xlabel=r"$\sigma_{\min}(W)$", ylabel="difference in risk", ylim=(None, 1))
right.legend(loc="lower left")
plt.show()

# %% [markdown]
# ## Under an L-infinity budget
#
# Now let the attacker change *every* coordinate by up to $\varepsilon$. Its reach becomes
# $\varepsilon\|\theta\|_1$. Since $\|\theta\|_1 \le \sqrt d\,\|\theta\|_2$, the argument of Theorem
# 3.1 now gives
#
# $$
# \mathrm{BR}(h^*) \le \frac{\varepsilon\sqrt d}{\sqrt{2\pi}\,\sigma}.
# $$
#
# When the rows of $W$ have unit length, $\sigma \le \sqrt{d/k}$, and this bound never tends to
# zero. The fault is not in the bound. Redundancy helped because the attacker had to share one
# budget among all the copies, and now each copy comes with a budget of its own.
#
# > **Proposition F.3.** Suppose that no row of $W$ is longer than $1$, and that
# > $\varepsilon \le \|\mu\|$. Under an $\ell_\infty$ budget, every classifier has
# > $\mathrm{AR} \ge \Phi(\varepsilon - \|\mu\|)$, whatever $d$ is.
#
# ### Derivation
#
# Let the attacker add $-y\varepsilon W\mu/\|\mu\|$. By Cauchy–Schwarz, each entry
# is at most $\varepsilon$ in size. The result is a mixture whose latent centres have length
# $\|\mu\| - \varepsilon$, and its Bayes risk is $\Phi(\varepsilon - \|\mu\|)$. $\square$
#
# The least SR is $\Phi(-\|\mu\|)$, so for a fixed $\|\mu\|$ the gap between it and the least AR
# never closes.
#
# ### The lasso replaces the ridge
#
# What is the frontier now? Step 1 of Proposition F.1 needs only a decomposition
#
# $$
# \begin{gathered}
# W\mu = WW^\top\tilde\theta_{\varepsilon'} + \varepsilon' u, \\
# \|u\|_\infty \le 1, \qquad u^\top\tilde\theta_{\varepsilon'} = \|\tilde\theta_{\varepsilon'}\|_1.
# \end{gathered}
# $$
#
# Then $u^\top\theta \le \|\theta\|_1$ for every $\theta$, which takes the place of the second
# Cauchy–Schwarz inequality. So $\tilde\theta_{\varepsilon'}$ maximises $J_{\varepsilon'}$, now
# written with $\|\theta\|_1$. As in step 3, it is on the frontier for
# $0 < \varepsilon' < \varepsilon$. And the attack $-y\varepsilon u$ shows, as before, that no
# classifier at all is more robust than $\tilde\theta_\varepsilon$.
#
# These three conditions say that zero is a subgradient of the lasso objective
#
# $$
# \tfrac12\|W^\top\theta - \mu\|^2 + \varepsilon'\|\theta\|_1,
# $$
#
# so its minimiser meets them, and is not zero when $\varepsilon' < \|W\mu\|_\infty$. The lasso favours
# sparse solutions. The best rules can now read a few coordinates, and so *leave* the range of $W$.
# Under $\ell_2$ that [never pays](latent_robust_training.ipynb#theorem-34-staying-in-the-subspace).
#
# We solve the lasso by non-negative least squares. The method needs no trust, since the code
# asserts the three conditions.


# %%
def lasso(model, penalty):
    signed = np.vstack([model.W, -model.W])
    slack = signed @ model.mu - penalty
    weights = nnls(np.vstack([signed.T, slack]), np.eye(model.k + 1)[-1])[0]
    theta = (weights[: model.d] - weights[model.d :]) / (1 - slack @ weights)
    u = model.W @ (model.mu - model.W.T @ theta) / penalty
    assert np.abs(u).max() < 1 + 1e-8 and np.isclose(u @ theta, np.abs(theta).sum())
    return theta


small, k = eps / 5, 5
unit_rows = rng.normal(size=(10_000, k))
unit_rows /= np.linalg.norm(unit_rows, axis=1, keepdims=True)
floor = ndtr(small - 1)
rows = {}
for d in (10, 30, 100, 300, 1000, 3000, 10_000):
    wide = GaussianMixture(unit_rows[:d], np.eye(k)[0])
    best = lasso(wide, small)
    rows[d] = {
        "Bayes AR, L2": wide.bayes_risks(small).adversarial,
        "Bayes AR, L∞": wide.bayes_risks(small, norm="linf").adversarial,
        "Least AR, L∞": wide.risks(best, small, norm="linf").adversarial,
        "Its SR": wide.risks(best, 0).standard,
        "Coordinates read": np.count_nonzero(best),
    }
    # The rule's own risk meets the lower bound for all classifiers.
    assert abs(rows[d]["Least AR, L∞"] - ndtr(-np.linalg.norm(wide.W.T @ best))) < 1e-8
    assert floor <= rows[d]["Least AR, L∞"] <= rows[d]["Bayes AR, L∞"]
by_size = pd.DataFrame.from_dict(rows, orient="index").rename_axis("d")
assert (
    by_size["Bayes AR, L2"].iloc[-1] < floor
)  # the floor belongs to the L-infinity attacker alone

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Balanced Gaussian mixtures with $k = 5$, $\\|\\mu\\| = 1$ and $d$ random unit rows in $W$, at a budget of $\\varepsilon = 0.2$ in two norms. Left: under $\\ell_2$ the Bayes rule's adversarial risk falls to the least standard risk, but under $\\ell_\\infty$ no classifier passes the floor of Proposition F.3. Right: the lasso's rules, which are on the $\\ell_\\infty$ frontier, lie below the Bayes rule of Corollary 2.2 (dots)."}, "image": {"alt": "Left, adversarial risk against d. The L2 curve falls to a dotted line, the Bayes rule's L-infinity curve stays level, and the best L-infinity curve falls towards a higher dashed floor. Right, short frontier curves for three values of d, each with a dot well above it."}}
fig, (left, right) = plt.subplots(1, 2, figsize=(7, 3.9), sharey=True)
left.semilogx(by_size["Bayes AR, L∞"], color=RED, label=r"Bayes rule, $\ell_\infty$")
left.semilogx(by_size["Least AR, L∞"], color=GREEN, label=r"best classifier, $\ell_\infty$")
left.semilogx(by_size["Bayes AR, L2"], color=BLUE, label=r"Bayes rule, $\ell_2$")
left.axhline(floor, color=GREY, ls="--", lw=1, label="floor")
left.axhline(ndtr(-1), color=GREY, ls=":", lw=1, label="least SR")
left.set(xlabel="$d$", ylabel="adversarial risk")
left.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, columnspacing=0.8)
for d, colour in zip((10, 30, 100), plt.cm.cividis([0, 0.45, 0.85]), strict=True):
    wide = GaussianMixture(unit_rows[:d], np.eye(k)[0])
    lassos = [lasso(wide, penalty) for penalty in small * np.linspace(0.01, 1, 40)]
    right.plot(*both_risks(wide, lassos, small, norm="linf").T, color=colour, label=f"$d = {d}$")
    right.plot(ndtr(-1), by_size["Bayes AR, L∞"][d], "o", ms=4, color=colour)
right.set(xlabel="standard risk")
right.locator_params(axis="x", nbins=4)
right.legend(loc="lower right")
plt.show()

# %% tags=["hide-input"]
print(f"At ε = {small:g}, the least SR is {ndtr(-1):.4f} and the floor is {floor:.4f}.")
read = by_size.pop("Coordinates read")
print(f"The most robust rule never reads more than {read.max()} coordinates.")
table(by_size, ".4f")

# %% [markdown]
# The table separates two things that went together under $\ell_2$. The *cost of the attack* stays:
# no classifier gets under the floor. The *trade-off* can still be small, as it is in these draws. Among
# many random rows, some point almost along $\mu$, and a rule that reads only those is nearly best in
# both risks. But it is no longer the rule of Corollary 2.2.
#
# ## Verdict
#
# For the balanced mixture with the identity map, **the ridge path is the frontier of linear rules without a bias**, and each
# of its ends is the best of all classifiers in its own risk. **Under $\ell_2$ the trade-off is
# at most of order $\varepsilon^2/(\|\mu\|\sigma^2)$.** Under $\ell_\infty$, with rows of bounded length, **the
# analogue of Theorem 3.1 is false.** We have not worked out unbalanced classes, where the bias must
# be chosen too.
#
# ## Exercises
#
# **Exercise 1.** Find a model with a large boundary risk and no trade-off at all.
#
# <details><summary>Solution</summary>
#
# Take $W = I$, or any $W$ whose singular values are all equal. Then every $\theta_t$ points along
# $W\mu$, and the frontier is a single point, however large the boundary risk is. A small boundary risk
# is enough to remove the trade-off, but it is not needed.
#
# </details>

# %% tags=["hide-cell"]
level = GaussianMixture(np.eye(3), mu)
accurate, robust = both_risks(level, frontier(level, 1.0, 2), 1.0)
assert np.allclose(accurate, robust)
print(f"At ε = 1, both ends have SR {robust[0]:.4f} and AR {robust[1]:.4f}.")

# %% [markdown]
# **Exercise 2.** Does [robust training](latent_robust_training.ipynb) find the robust end of the
# frontier? Train on 100,000 samples of the example and compare.
#
# <details><summary>Solution</summary>
#
# Yes, with unlimited data. The argument of the loss in Eq 6 is normal, with standard deviation
# $s_\theta$ and mean $s_\theta J_\varepsilon(\theta)$. At any fixed $s_\theta$, the expected loss falls
# as $J_\varepsilon$ grows. So its minimiser maximises $J_\varepsilon$, as the robust end does.
#
# </details>

# %% tags=["hide-cell"]
from advlib import robust_erm

trained = both_risks(model, [robust_erm(*model.sample(100_000, rng), eps).direction], eps)[0]
# The direction is off by about 1 / sqrt(N). SR feels that in full, but AR, at its minimum, only
# feels the square. Both tolerances leave room for the problem's conditioning.
assert abs(trained[0] - curve[-1, 0]) < 0.01 and 0 <= trained[1] - curve[-1, 1] < 0.001
table(pd.DataFrame([trained, curve[-1]], ["Trained", "Robust end"], ["SR", "AR"]), ".4f")

# %% [markdown]
# **Exercise 3.** With $W$ a column of ones and $\mu = \varepsilon = 1$, find the Bayes rule's
# boundary risk under $\ell_1$, $\ell_2$ and $\ell_\infty$ budgets, as a function of $d$.
#
# <details><summary>Solution</summary>
#
# The Bayes rule $\theta^*$ has $d$ entries equal to $1/d$, and $m_\theta = s_\theta = 1$. So
#
# $$
# \mathrm{BR} = \Phi(r - 1) - \Phi(-1),
# $$
#
# where the reach $r$ is the dual norm of $\theta^*$. That is $1/d$ under an $\ell_1$ budget, $1/\sqrt d$
# under $\ell_2$, and $1$ under $\ell_\infty$, where the copies are of no help.
#
# </details>

# %% tags=["hide-cell"]
rows = {}
for d in (10, 100, 10_000):
    copies = GaussianMixture(np.ones((d, 1)), [1])
    found = [copies.bayes_risks(1, norm=norm).boundary for norm in ("l1", "l2", "linf")]
    assert np.allclose(found, ndtr(np.array([1 / d, d**-0.5, 1]) - 1) - ndtr(-1))
    rows[d] = found
table(pd.DataFrame(rows, index=["BR, L1", "BR, L2", "BR, L∞"]).T.rename_axis("d"), ".6f")
