# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Generalised linear models
#
# In a Gaussian mixture the two classes can form two clumps, with thin ground between them. **Is that
# why [the Bayes rule becomes robust](latent_mixtures.ipynb)?** A generalised linear model is a harder
# test. Its latent vectors form a single clump, $z \sim \mathcal N(0, I_k)$, and the label is $+1$ with
# probability $g(z^\top\beta)$. The boundary runs through the densest part of the data.

# %% tags=["parameters"]
d = 300  # the ambient dimension; every k from 1 to d is drawn
draws = 100  # random models for each k
eps = 1.0  # the budget; panel (b) adds 2 and 4 times it
link = "logistic"  # or "probit"
seed = 0

# %% tags=["hide-cell"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from scipy.integrate import fixed_quad, quad

from advlib import GLM, GaussianMixture, checks
from advlib.presentation.parameters import refuse_unknown_parameters
from advlib.presentation.risk_plots import plot_classes, plot_risks_against_ratio
from advlib.presentation.style import GREY, RED, use_book_style
from advlib.presentation.tables import table
from advlib.theory.latent import LINKS, gaussian_draws

refuse_unknown_parameters(globals())
g = LINKS[checks.choice("link", link, LINKS)]
eps = checks.number("eps", eps, minimum=0.01, maximum=10)
d, draws = checks.integer("d", d, minimum=10), checks.integer("draws", draws, minimum=20)
rng = np.random.default_rng(checks.integer("seed", seed, minimum=0))
use_book_style()
density = stats.norm.pdf

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The two classes of a GLM with the logistic link, seen along $\\beta$, under a latent budget of $0.4$. A steeper link lowers the Bayes rule's standard risk (SR, grey), but raises its boundary risk (BR, red): more of the samples near the boundary are then classified correctly, and so have something to lose."}, "image": {"alt": "Two panels. A bell curve is split into two class densities, gently on the left and sharply on the right. A red strip around zero is taller on the right, and the grey overlap is smaller."}}
t = np.linspace(-3.5, 3.5, 701)
fig, axes = plt.subplots(1, 2, figsize=(7, 2.6), sharey=True)
for ax, gain in zip(axes, (1, 8), strict=True):
    plot_classes(ax, t, density(t) * g(gain * t), density(t) * g(-gain * t), 0.4)
    ax.set(title=f"$\\|\\beta\\| = {gain}$", xlabel="coordinate $t$ of $z$ along $\\beta$", ylim=0)
    risks = GLM([[1]], [gain], link).bayes_risks(0.4)
    print(f"At ‖β‖ = {gain}, SR is {risks.standard:.4f} and BR is {risks.boundary:.4f}.")
axes[0].set(ylabel="density", ylim=(0, 0.42))
fig.legend(*axes[1].get_legend_handles_labels(), loc="outside right center")
plt.show()

# %% [markdown]
# ## Exact risks under a GLM
#
# Take the identity map and the rule $\operatorname{sign}(\theta^\top x + b)$.
# [As before](latent_risks.ipynb#exact-risks-of-an-affine-rule), $\mathrm{SR} = R(0)$ and
# $\mathrm{AR} = R(\varepsilon\|\theta\|_*)$, where $R(r)$ is the chance that the signed score is
# below $r$.
#
# The label depends on $z$ only through $t = z^\top\beta/\|\beta\|$, which has the standard normal
# density $\Phi'$. Split $W^\top\theta$ into a part along $\beta$, of signed length $s_\parallel$,
# and a part at right angles to it, of length $s_\perp$:
#
# $$
# \begin{aligned}
# s_\parallel &= \theta^\top W\beta/\|\beta\|, \\
# s_\perp^2 &= \|W^\top\theta\|^2 - s_\parallel^2.
# \end{aligned}
# $$
#
# Orthogonal coordinates of $z$ are independent. So, given $t$, the score is normal with mean
# $s_\parallel t + b$ and standard deviation $s_\perp$, and it is independent of the label. Add the
# two ways of being wrong, and average over $t$. With $g_t = g(\|\beta\|t)$,
#
# $$
# \begin{aligned}
# R(r) = \int &\Big[g_t\,\Phi\Big(\frac{r - b - s_\parallel t}{s_\perp}\Big) \\
# &+ (1 - g_t)\,\Phi\Big(\frac{r + b + s_\parallel t}{s_\perp}\Big)\Big]\,\Phi'(t)\,dt.
# \end{aligned}
# $$
#
# If $s_\perp = 0$, as for the Bayes rule, each $\Phi$ becomes a step from $0$ to $1$. `GLM.risks`
# evaluates this integral. We check it against samples attacked by `pgd`, to four
# standard errors. To see the check fail, we also score the samples of each link with the formula
# for the other.

# %%
from advlib.attacks.affine import pgd_on_affine

W, beta, N = np.array([[1.0, 0], [0, 2], [1, 1]]), np.array([1.0, 1]), 40_000
rules = {"Bayes": GLM(W, beta).bayes_rule(), "affine": (np.array([2.0, 1, 2]), -1.0)}
rows = {}
for name, other in [("logistic", "probit"), ("probit", "logistic")]:
    X, y = GLM(W, beta, name).sample(N, rng)
    for rule, (theta, b) in rules.items():
        moved = pgd_on_affine(X, y, theta, eps / 2, bias=b)
        counted = np.array([np.mean(np.sign(points @ theta + b) != y) for points in (X, moved)])
        risks = GLM(W, beta, name).risks(theta, eps / 2, bias=b)
        exact = np.array([risks.standard, risks.adversarial])
        allowance = 4 * np.sqrt(exact * (1 - exact) / N) + 3 / N
        mismatched = GLM(W, beta, other).risks(theta, 0, bias=b).standard
        assert (abs(counted - exact) <= allowance).all()
        assert abs(counted[0] - mismatched) > allowance[0]
        rows[f"{name.title()}, {rule} rule"] = (
            exact[0],
            counted[0],
            mismatched,
            exact[1],
            counted[1],
        )
labels = ["SR", "SR counted", "SR, wrong link", f"AR at ε = {eps / 2:g}", "AR under pgd"]
table(pd.DataFrame(rows, index=labels), ".4f")

# %% [markdown]
# ## Theorem 3.3: the same limit
#
# > **Theorem 3.3.** Take the GLM of Eq 5 with an increasing link $g$, where $W$ has independent
# > columns and $\varphi'_{\min} > 0$. Fix $\varepsilon$ and $\varphi'_{\min}$, and let
# > $d \to \infty$ in such a way that $\operatorname{cond}(W)/\|W\|_F = o(1/\sqrt k)$. Then the
# > boundary risk of the Bayes rule of Corollary 2.2 tends to zero.
#
# Again the paper's proof gives a bound for every finite size. With
# $\theta^* = W(W^\top W)^{-1}\beta$ and $\beta \ne 0$,
#
# $$
# \mathrm{BR}(h^*) \le \frac{4\varepsilon}{\varphi'_{\min}\sqrt{2\pi}}\,\frac{\|\theta^*\|}{\|\beta\|}. \tag{20}
# $$
#
# Its next step bounds the last factor by $1/\sigma$, where $\sigma = \sigma_{\min}(W)$. We prove the
# same with half the constant:
#
# $$
# \begin{aligned}
# \mathrm{BR}(h^*) &\le \frac{2\varepsilon}{\varphi'_{\min}\sqrt{2\pi}}\,\frac{\|\theta^*\|}{\|\beta\|} \\
# &\le \frac{2\varepsilon}{\varphi'_{\min}\sqrt{2\pi}\,\sigma}.
# \end{aligned}
# $$
#
# ### Derivation
#
# 1. *The rule is a threshold.* Because $g$ never decreases, the set where $g > 1/2$ is a half-line,
#    starting at some $\tau$. The Bayes rule compares the score $\theta^{*\top}\varphi^{-1}(x)$ with
#    $\tau$. (If the set is empty or the whole line, or if $\beta = 0$, the rule is constant and
#    $\mathrm{BR} = 0$.)
# 2. *The reach.* The attacker moves that score by at most $r = \varepsilon\|\theta^*\|/\varphi'_{\min}$,
#    [as for the mixture](latent_risks.ipynb#bounds-for-a-curved-bayes-rule). Whatever its label, a
#    sample counts towards BR only if its score lies in $[\tau - r,\, \tau + r]$.
# 3. *The mass within reach.* On a sample the score is $\beta^\top z \sim \mathcal N(0, \|\beta\|^2)$. Its
#    density is at most $1/(\sqrt{2\pi}\|\beta\|)$ and the interval has length $2r$. This is the
#    first inequality.
# 4. *The rest* is as in Theorem 3.1:
#    $\|\theta^*\| \le \|\beta\|/\sigma$, and the hypothesis makes $\sigma \to \infty$.
#    $\square$
#
# The paper bounds each half of the interval by the whole, which is where its extra factor comes
# from. No gap between the classes was needed, only a bounded density.
#
# ### The constant is sharp
#
# Write $\varepsilon_z = \varepsilon\|\theta^*\|/\|\beta\|$ for the
# [latent budget](latent_mixtures.ipynb#the-attack-seen-from-the-latent-space) along $t$. Under the
# identity map, with the logistic or probit link, the Bayes rule is $\operatorname{sign}(t)$. A
# sample with label $+1$ is wrong if $t < 0$, and can be made wrong if $t < \varepsilon_z$. The
# other class is its mirror image, because $g(-u) = 1 - g(u)$. So
#
# $$
# \begin{aligned}
# \mathrm{SR} &= 2\int_{-\infty}^0 \Phi'(t)\,g(\|\beta\|t)\,dt, \\
# \mathrm{BR} &= 2\int_0^{\varepsilon_z} \Phi'(t)\,g(\|\beta\|t)\,dt.
# \end{aligned}
# $$
#
# For a steep link, $g$ is near $1$ on almost all of $(0, \varepsilon_z)$. For small
# $\varepsilon_z$, $\Phi'$ is near $1/\sqrt{2\pi}$ there. With both, BR approaches the bound
# $2\varepsilon_z/\sqrt{2\pi}$, so the $2$ cannot be lowered. For a shallow link, $g \approx 1/2$
# and BR is half of the bound.
#
# ### The check
#
# We compare the library's general integral with the one above, and both with the bound.
# Then we break the assumption that $g$ increases, with the link $g(u) = (1 + \sin 5u)/2$. Its Bayes
# rule is a pattern of stripes, and each stripe's edge collects its own boundary risk.

# %%
latent_budgets = np.geomspace(0.02, 3, 30)
bound = 2 * latent_budgets / np.sqrt(2 * np.pi)
shares = {}
for gain in (0.1, 5, 1000):
    exact = np.array(
        [GLM([[1]], [gain], link).bayes_risks(eps_z).boundary for eps_z in latent_budgets]
    )
    for eps_z, risk in zip(latent_budgets[::6], exact[::6], strict=True):
        knee = [min(eps_z / 2, 30 / gain)]  # where a steep link levels off
        direct = quad(lambda t, gain=gain: 2 * density(t) * g(gain * t), 0, eps_z, points=knee)[0]
        assert abs(direct - risk) < 1e-7  # quad aims at 1.5e-8
    assert (exact <= bound).all()
    shares[gain] = exact / bound
    print(f"At ‖β‖ = {gain:g}, BR reaches {np.max(exact / bound):.3f} of the bound.")
assert shares[1000].max() > 0.98 and abs(shares[0.1][0] - 0.5) < 0.01  # sharp, and half

t = rng.normal(size=400_000)
right = rng.random(len(t)) < (1 + np.abs(np.sin(5 * t))) / 2  # the likelier label came up
to_edge = np.abs(np.arcsin(np.sin(5 * t))) / 5  # the distance to the nearest zero of sin 5t
striped = np.array([np.mean(right & (to_edge <= eps_z)) for eps_z in latent_budgets])
assert (striped > bound + 4 * 0.5 / np.sqrt(len(t))).any()
print(f"The oscillating link reaches {np.max(striped / bound):.2f} times the bound.")

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The Bayes rule's boundary risk in a GLM, as a share of the bound $2\\varepsilon_z/\\sqrt{2\\pi}$, against the latent budget $\\varepsilon_z$. Increasing links stay below $1$, and steep ones approach it. The link $(1 + \\sin 5u)/2$, which oscillates, breaks the bound."}, "image": {"alt": "Curves of boundary risk divided by the bound, against the latent budget. Three curves for increasing links lie between zero and one. A fourth, for an oscillating link, rises above one."}}
for gain, share in shares.items():
    plt.semilogx(latent_budgets, share, label=f"{link}, $\\|\\beta\\| = {gain:g}$")
plt.semilogx(latent_budgets, striped / bound, color=RED, label="oscillating link")
plt.axhline(1, color=GREY, ls="--", lw=1)
plt.gca().set(xlabel=r"latent budget $\varepsilon_z$", ylabel="BR / bound", ylim=0)
plt.legend()
plt.show()

# %% [markdown]
# ## The paper's Figure 2
#
# The setting is that of the paper's Figure 1, with $\beta$ in place of $\mu$. The paper does not
# name the link, and our default is the logistic one. The two integrals above depend only on
# $\|\beta\|$ and $\varepsilon_z$, so [the same shortcut](latent_mixtures.ipynb#the-papers-figure-1)
# replaces the matrices.

# %%
# |beta| and |theta*| / |beta|, with the draws for k in row k - 1.
gain, ratio = gaussian_draws(d, draws, rng)


def twice_integral(gain, end):
    """Twice the integral of density(t) g(gain t) from 0 to end, for whole arrays at once."""
    end = np.clip(end, -8, 8)[..., None]  # each tail holds less than 1e-15 beyond 8

    def integrand(u):
        return 2 * end * density(end * u) * g(gain[..., None] * end * u)

    return fixed_quad(integrand, 0, 1, n=40)[0]


SR = -twice_integral(gain, -np.inf)
BR = {budget: twice_integral(gain, budget * ratio) for budget in (eps, 2 * eps, 4 * eps)}

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Javanmard and Mehrabi's Figure 2, recomputed: the Bayes rule's exact standard, adversarial and boundary risks (SR, AR, BR) in random logistic GLMs with $d = 300$ coordinates and $k$ latent ones. Lines are means over 100 models, and bands reach one standard deviation either side. The $\\ell_2$ budget is $\\varepsilon = 1$ in (a). Those of (b), 1, 2 and 4, are our choice."}, "image": {"alt": "Two panels of risk against d over k. On the left, adversarial risk falls from one towards a nearly flat standard risk. On the right, boundary risk falls towards zero for three budgets."}}
plot_risks_against_ratio(SR, BR)
plt.show()

# %% tags=["hide-input"]
listed = sorted({1, 10, d // 3, d})
means = {"SR": SR.mean(axis=1)} | {f"BR, ε = {b:g}": BR[b].mean(axis=1) for b in BR}
table(pd.DataFrame(means, index=pd.RangeIndex(1, d + 1, name="k")).loc[listed], ".4f")

# %% [markdown]
# The shape is that of the mixture's figure. The standard risk is higher, because with
# $\|\beta\| \approx 1$ the labels are noisy. On the left the boundary risk levels off at
# $1 - \mathrm{SR}$, where the attacker has taken every correct sample.
#
# ### Explicit matrices
#
# At several $k$ we build 40 models in full. For each one, the quick integral must match the
# library's to $10^{-6}$, far below what the figure can show. Their mean must match the figure's
# within four standard errors.

# %%
rows = {}
for k in listed:
    risks = []
    for _ in range(40):
        entries = rng.normal(size=(d + 1, k)) / np.sqrt(k)
        model = GLM(entries[1:], entries[0], link)
        length = np.linalg.norm(model.beta)
        quick = twice_integral(length, eps * np.linalg.norm(model.bayes_rule()[0]) / length)
        risks.append(model.bayes_risks(eps).boundary)
        assert abs(quick - risks[-1]) < 1e-6
    drawn = BR[eps][k - 1]
    error = np.hypot(stats.sem(risks), stats.sem(drawn))
    assert abs(np.mean(risks) - drawn.mean()) <= 4 * error
    rows[k] = np.mean(risks), drawn.mean(), error
columns = ["BR, matrices", "BR, shortcut", "Standard error"]
table(pd.DataFrame(rows, index=columns).T.rename_axis("k"), ".4f")

# %% [markdown]
# ## Verdict
#
# **Theorem 3.3 holds.** The constant $4$ in Eq 20 is valid but can be replaced by $2$, which is the
# best possible. As before, the paper's proof shows that $\sigma \to \infty$ is enough.
#
# So far the classifier has known the model. In the [next chapter](latent_robust_training.ipynb) it
# must learn from samples.
#
# ## Exercises
#
# **Exercise 1.** For the probit link, show that the Bayes risk is
# $\arctan(1/\|\beta\|)/\pi$.
#
# <details><summary>Solution</summary>
#
# Under the probit link, the label is the sign of $\|\beta\|t + e$, with $e$ standard normal and
# independent of $t$. The rule is the sign of $t$. In the $(t, e)$ plane these signs differ on two
# opposite wedges, each of angle $\arctan(1/\|\beta\|)$. The normal law looks the same in every
# direction, so a wedge's probability is its angle over $2\pi$.
#
# </details>

# %% tags=["hide-cell"]
for length in (0.3, 1, 10):
    risk = GLM([[1]], [length], "probit").bayes_risks(0).standard
    assert abs(risk - np.arctan(1 / length) / np.pi) < 1e-12
    print(f"At ‖β‖ = {length}, both give {risk:.6f}.")

# %% [markdown]
# **Exercise 2.** Fix the latent budget at $\varepsilon_z = 0.2$ and strengthen the signal,
# $\|\mu\|$ in the mixture and $\|\beta\|$ in the GLM. Both standard risks tend to zero. What do the
# boundary risks do?
#
# <details><summary>Solution</summary>
#
# They part ways. The mixture's classes move away from the boundary, so
#
# $$
# \mathrm{BR} = \Phi(\varepsilon_z - \|\mu\|) - \Phi(-\|\mu\|) \to 0.
# $$
#
# The GLM's samples stay where they are, and only their labels become certain. Its boundary risk rises
# to $\mathbb P(|t| < \varepsilon_z)$, the whole mass of the strip.
#
# </details>

# %% tags=["hide-cell"]
models = {"BR, mixture": GaussianMixture, "BR, GLM": GLM}
rows = {
    length: {
        name: model([[1]], [length]).bayes_risks(0.2).boundary for name, model in models.items()
    }
    for length in (1, 3, 100)
}
strip = 2 * stats.norm.cdf(0.2) - 1
assert rows[100]["BR, mixture"] < 1e-12 and 0.95 * strip < rows[100]["BR, GLM"] < strip
print(f"The strip's mass is {strip:.4f}.")
table(pd.DataFrame(rows).T.rename_axis("Signal"), ".4f")

# %% [markdown]
# **Exercise 3.** With $k = 10$, $\varepsilon = 1$ and the figure's random models, about how large
# must $d$ be for a boundary risk of $0.01$?
#
# <details><summary>Solution</summary>
#
# For a small latent budget, the integrand of BR is about $2\Phi'(0)g(0) = 1/\sqrt{2\pi}$. In these
# models $\varepsilon_z \approx \sqrt{k/d}$, so
#
# $$
# \mathrm{BR} \approx \sqrt{\frac{k}{2\pi d}}.
# $$
#
# A boundary risk of $0.01$ needs $d \approx 16{,}000$, and halving it takes four times as many
# coordinates.
#
# </details>

# %% tags=["hide-cell"]
size = round(10 / (2 * np.pi * 0.01**2))
model = GLM(rng.normal(size=(size, 10)) / np.sqrt(10), rng.normal(size=10) / np.sqrt(10), link)
risk = model.bayes_risks(1).boundary
assert abs(risk - 0.01) < 0.0005  # the draw moves it by 0.6 per cent, and the link's slope by 1
print(f"A random model with d = {size} has BR = {risk:.4f}.")
