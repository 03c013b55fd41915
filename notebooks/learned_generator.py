# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A learned generator
#
# Javanmard and Mehrabi picture data as the image $x = G(z)$ of a short latent vector. Their theorems
# and experiments take $G(z) = \varphi(Wz)$, which bends each coordinate on its own. We now let $G$ be
# a neural network that has learnt to draw digits. **Can its Jacobian tell us the boundary risk before
# anyone attacks? And does the smallest singular value still decide?**
#
# The latent model and its bound by $1/\sigma_{\min}$ are *published*. So are attacks that stay on a
# generator's manifold (Stutz et al.), and limits on robustness from a generator's smoothness (Fawzi et
# al.). Proposition G.1 and Eq G.3 are *derived here*. How well they fit a trained decoder, and up to
# what budget, is *only observed*.

# %% tags=["parameters"]
k = 4  # the latent dimension, from 2 to 8
side = 14  # of the images, in pixels: 7, 14 or 28
seed = 0

# %% tags=["hide-cell"]
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn import functional as F

from advlib import checks, empirical_risks
from advlib.data import PixelFormat, load_data
from advlib.presentation.parameters import refuse_unknown_parameters
from advlib.presentation.style import BLUE, GREEN, RED, use_book_style
from advlib.presentation.tables import table
from advlib.records import book_record
from advlib.seeds import generator, seeded

refuse_unknown_parameters(globals())
k, side = checks.integer("k", k, minimum=2), checks.integer("side", side)
if k > 8 or side not in (7, 14, 28):  # with more dimensions, the attacks can lose their way
    raise ValueError(f"k must be at most 8, and side 7, 14 or 28; got k = {k} and side = {side}")
seed = checks.integer("seed", seed, minimum=0)
# What the text says of the default sizes is asserted for them, at any seed.
default = (k, side) == (4, 14)
data = load_data("mnist-5k", "data", PixelFormat(None, None, None))
kept = (data.y_train == 3) | (data.y_train == 5)
digits, is_three = data.x_train[kept], data.y_train[kept] == 3
use_book_style()

# %% [markdown]
# ## A decoder, and a rule for its labels
#
# We take the 800 training images of 3 and 5 from [the previous chapter](latent_images.ipynb), averaged
# down to $14 \times 14$ pixels. The decoder has one hidden layer, so the chain rule gives its
# $d \times k$ Jacobian $J(z)$ in a line. We train it as a variational autoencoder (Kingma and
# Welling), which asks that $z \sim \mathcal N(0, I_k)$ should decode to something like a digit.


# %%
class Decoder(nn.Module):
    def __init__(self, k, d, width=64):
        super().__init__()
        self.inner, self.outer = nn.Linear(k, width), nn.Linear(width, d)

    def forward(self, z):
        return self.outer(self.inner(z).tanh()).sigmoid()

    def tangent(self, z):
        """Return G(z) and J(z) for each row of z."""
        hidden = self.inner(z).tanh()
        x = self.outer(hidden).sigmoid()
        slopes = ((1 - hidden**2)[:, None] * self.inner.weight.T) @ self.outer.weight.T
        return x, (slopes * (x * (1 - x))[:, None]).mT


# %% [markdown]
# From here on the decoder *is* the world. A sample and its label are
#
# $$
# \begin{gathered}
# z \sim \mathcal N(0, I_k), \qquad x = G(z), \\
# y = \operatorname{sign}(\beta^\top z).
# \end{gathered}
# $$
#
# This is the paper's [GLM](latent_glm.ipynb), with a step for its link and $G$ in place of
# $\varphi(Wz)$. The unit vector $\beta$ points from the mean code of the fives to that of the threes.
# The labels have no noise, so a Bayes rule has $\mathrm{SR} = 0$, and all its risk under attack is
# boundary risk.


# %% tags=["hide-cell"]
def train(networks, loss, steps):
    networks = nn.ModuleList(networks).requires_grad_()
    optimiser = torch.optim.Adam(networks.parameters(), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    networks.requires_grad_(False)


def learn(k, side, seed, batch=128):
    """Train the decoder, an encoder that roughly inverts it, and a classifier of its images."""
    X = F.adaptive_avg_pool2d(digits, side).flatten(1)
    d, mean = side**2, X.mean(dim=0)

    def read(network, x):
        return network((x - mean) * 14 / side)  # inputs of one length at every resolution

    def autoencoder_loss():
        x = X[torch.randint(len(X), (batch,))]
        centre, log_variance = read(encoder, x).chunk(2, dim=1)
        z = centre + (log_variance / 2).exp() * torch.randn_like(centre)
        divergence = (centre**2 + log_variance.exp() - log_variance - 1).sum(dim=1) / 2
        return 1000 * F.mse_loss(G(z), x) + divergence.mean()

    def inversion_loss():
        z = 1.2 * torch.randn(batch, k)  # a little wider than the samples, to cover their tails
        return F.mse_loss(read(encoder, G(z))[:, :k], z)

    def logistic_loss():
        z = torch.randn(batch, k)
        return F.softplus(-(z @ beta).sign() * read(classifier, G(z))[:, 0]).mean()

    with seeded(seed, "networks", torch.device("cpu")):
        G = Decoder(k, d)
        G.outer.bias.data = mean.logit(0.01)
        encoder, classifier = (
            nn.Sequential(nn.Linear(d, 64), nn.SiLU(), nn.Linear(64, n)) for n in (2 * k, 1)
        )
        train([G, encoder], autoencoder_loss, 1000)
        codes = read(encoder, X)[:, :k]
        beta = F.normalize(codes[is_three].mean(dim=0) - codes[~is_three].mean(dim=0), dim=0)
        train([encoder], inversion_loss, 500)
        train([classifier], logistic_loss, 800)
    return SimpleNamespace(
        G=G,
        beta=beta,
        encode=lambda x: read(encoder, x)[:, :k],
        network=lambda x: read(classifier, x),
        explained=float(1 - F.mse_loss(G(codes), X) / (X - mean).square().mean()),
        agreement=float(((codes @ beta > 0) == is_three).float().mean()),
    )


def latents(beta, count, seed, purpose):
    """Draw z ~ N(0, I) from a scrambled Sobol sequence, which is most even along beta."""
    scramble = generator(seed, purpose).initial_seed()
    uniform = torch.quasirandom.SobolEngine(len(beta), scramble=True, seed=scramble).draw(count)
    axes = torch.linalg.qr(beta[:, None], mode="complete").Q
    return torch.special.ndtri(uniform.clamp(1e-6, 1 - 1e-6)) @ axes.T


def foot(z, beta):
    """Project z on the boundary."""
    return z - (z @ beta)[..., None] * beta


world = learn(k, side, seed)
G, beta = world.G, world.beta

# %% tags=["hide-input"]
print(f"The decoder reproduces {world.explained:.1%} of the training images' variance.")
print(f"On their codes, the rule names the right digit for {world.agreement:.1%} of them.")
assert (world.explained > 0.5 and world.agreement > 0.8) or not default

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Images $G(u + t\\beta)$ of a decoder with $k = 4$ latent dimensions, trained on threes and fives of $14 \\times 14$ pixels. Each row starts from a random point $u$ of the boundary, and the label is the sign of $t$. The faster a row changes as it crosses $t = 0$, the more it costs to carry an image across."}, "image": {"alt": "Three rows of nine small digits. Along each row a five turns smoothly into a three."}}
steps = torch.linspace(-2, 2, 9)
fig, grid = plt.subplots(3, len(steps), figsize=(7, 2.7))
for row, u in zip(grid, foot(latents(beta, 3, seed, "picture"), beta), strict=True):
    for ax, image in zip(row, G(u + steps[:, None] * beta), strict=True):
        ax.imshow(image.reshape(side, side), cmap="gray", vmin=0, vmax=1)
        ax.set_axis_off()
for ax, t in zip(grid[0], steps, strict=True):
    ax.set_title(f"$t = {t:g}$")
plt.show()

# %% [markdown]
# ## Who attacks whom
#
# The labels say nothing about images that the decoder cannot draw, so
# [there are many Bayes rules](latent_risks.ipynb#the-bayes-rule-is-not-unique), and an attack that
# leaves the manifold must name its victim. We play three games. In each, the budget is
# $\|x' - x\| \le \varepsilon$ in *pixels*, and as in the paper $x'$ need not stay in $[0, 1]$.
#
# 1. **On the manifold.** The attacker must hand in another of the decoder's images, $x' = G(z')$. All
#    Bayes rules agree there, so it wins if $z'$ is across the boundary. (The label of $x'$ has then
#    changed too, but [the adversarial risk](latent_risks.ipynb#three-risks) scores against that of $x$.) This risk is a floor: an attacker who
#    is free to leave the manifold gets at least as much from any Bayes rule.
# 2. **Off it, against the nearest-point rule.** Any $x'$ is allowed. The classifier finds the
#    $\hat z$ whose image is nearest to $x'$, and answers $\operatorname{sign}(\beta^\top\hat z)$. For
#    $G(z) = Wz$ this is least squares, and so it is the rule of Corollary 2.2.
# 3. **Off it, against a trained network.** Any $x'$ is allowed. The classifier has one hidden layer, and
#    was trained with the logistic loss on about 100,000 fresh pairs $(x, y)$. It never sees $z$.
#
# ## The prediction
#
# Close to any point, $G$ is nearly linear, with $J$ in the role of $W$. In Part II the attacker's
# [latent budget](latent_mixtures.ipynb#the-attack-seen-from-the-latent-space) was
# $\varepsilon\|\theta^*\|$, for a unit $\beta$. So define the *stretch across the boundary*,
#
# $$
# \sigma_\beta(z) = \big(\beta^\top (J^\top J)^{-1} \beta\big)^{-1/2}, \tag{G.1}
# $$
#
# which is $1/\|\theta^*\|$ when $J = W$. Split $z = u + t\beta$, with $u$ on the boundary. Then
# $t = \beta^\top z$ is standard normal, and independent of $u$.
#
# > **Proposition G.1.** Let $G$ have bounded second derivatives, and let
# > $\|G(z') - G(z)\| \ge \sigma_0\|z' - z\|$ for some $\sigma_0 > 0$ and all $z$, $z'$. On the manifold, and also
# > off it against the nearest-point rule, the boundary risk is
# >
# > $$ \mathbb E_u\Big[2\Phi\Big(\frac{\varepsilon}{\sigma_\beta(u)}\Big) - 1\Big] \tag{G.2} $$
# >
# > with an error of $O(\varepsilon^2)$. If $G$ is linear there is no error.
#
# ### Derivation
#
# Write $J$ and $\sigma_\beta$ for their values at $u$. The assumption keeps every singular value of $J$
# at $\sigma_0$ or above.
#
# 1. *The price of a latent move $\Delta$.* With $\theta^* = J(J^\top J)^{-1}\beta$ we have
#    $\beta^\top\Delta = \theta^{*\top} J\Delta$ and $\|\theta^*\| = 1/\sigma_\beta$. By Cauchy–Schwarz,
#
#    $$
#    \|J\Delta\| \ge \sigma_\beta\,|\beta^\top\Delta|,
#    $$
#
#    with equality when $\Delta$ is parallel to $(J^\top J)^{-1}\beta$. So the cheapest way across is not
#    along $\beta$. It leans towards the directions that $J$ stretches least.
# 2. *On the manifold.* A winning move has $\|\Delta\| \le \varepsilon/\sigma_0$ and
#    $|\beta^\top\Delta| \ge |t|$. So everything happens within $O(\varepsilon)$ of $u$, and by Taylor's
#    theorem the image moves by $J\Delta + O(\varepsilon^2)$. By step 1, the attacker wins if
#    $|t| < \varepsilon/\sigma_\beta$ and loses otherwise, give or take $O(\varepsilon^2)$ in that
#    threshold.
# 3. *Off it, nothing more is gained.* The attacker can still play step 2. Now let it play any
#    $x' = x + \delta$, and put $\Delta = \hat z - z$. The residual $x' - G(\hat z)$ is no longer than
#    $\delta$, since $z$ was a candidate. So $\|\Delta\| \le 2\varepsilon/\sigma_0$, and the residual is
#    $\delta - J\Delta + O(\varepsilon^2)$. At a nearest point the residual is orthogonal to the columns
#    of $J(\hat z) = J + O(\varepsilon)$. Hence, up to $O(\varepsilon^2)$, $J\Delta$ is the projection of
#    $\delta$ on the range of $J$, and is no longer than $\varepsilon$. Step 1 gives the same threshold.
# 4. *Average.* Given $u$, the chance that $|t|$ is below the threshold is the bracket in Eq G.2. The
#    density of $t$ is bounded, so the error stays $O(\varepsilon^2)$. For a linear $G$ every remainder
#    is zero. $\square$
#
# **To first order, no other Bayes rule does better.** Let a smooth score $f$ have the sign of $y$ on
# the manifold, and cross zero at a rate $a(u) > 0$ in $t$. It vanishes all along the boundary, so
# $J^\top\nabla f = a\beta$ there. This fixes the part of $\nabla f$ in the range of $J$ to be $a\theta^*$, and leaves the rest
# free. To first order the score is $at$, and an attack moves it by $\varepsilon\|\nabla f\|$. So Eq G.2
# holds, to first order, with $\sigma_\beta$ replaced by
#
# $$
# \frac{\beta^\top J^\top\nabla f}{\|\nabla f\|} = \rho\,\sigma_\beta, \tag{G.3}
# $$
#
# where $\rho \le 1$ is the share of the gradient's length that lies along the manifold. The decoder
# cannot tell us $\rho$: it takes the classifier's gradient at clean images. A trained network also
# misplaces the boundary a little. That moves samples into and out of reach about equally, so we read
# the formula as its AR, and subtract its SR.
#
# Our decoder does not meet the proposition's assumption. Its pixels are bounded, so far from the origin
# it levels off, and no $\sigma_0 > 0$ will do. Whether Eq G.2 survives that is a matter for experiment. Here
# are the predictions, before any attack. They use 2,048 points of the boundary, and have no constant to
# fit. The row for Eq G.3 is the trained network's, and also uses its gradient and its SR.


# %%
def stretch(J, beta):
    return (torch.linalg.solve(J.mT @ J, beta.expand(len(J), -1)) @ beta).rsqrt()


def within_reach(stretches, budgets):
    """Eq G.2 at each budget."""
    return np.array([float((2 * torch.special.ndtr(e / stretches) - 1).mean()) for e in budgets])


def boundary(beta, seed):
    return foot(latents(beta, 2048, seed, "prediction"), beta)


def predict(world, budgets, seed):
    x, J = world.G.tangent(boundary(world.beta, seed))
    gradient = torch.func.grad(lambda x: world.network(x).sum())(x)
    of_network = (J @ world.beta * gradient).sum(dim=1) / gradient.norm(dim=1)
    z = latents(world.beta, 2048, seed, "errors")
    SR = float((world.network(world.G(z))[:, 0] * (z @ world.beta) <= 0).float().mean())
    return {
        "Eq G.2": within_reach(stretch(J, world.beta), budgets),
        "Eq G.3": within_reach(of_network, budgets) - SR,
    }


budgets = [side / 14 * eps for eps in (0.2, 1.2)]
columns = [rf"$\varepsilon = {eps:g}$" for eps in budgets]
predicted = predict(world, budgets, seed)
table(pd.DataFrame(predicted, columns).T.rename_axis("Predicted BR"), ".1%", markdown=True)

# %% [markdown]
# ## The attacks
#
# `advlib.empirical_risks` plays all three games, on 512 fresh samples. They come from a Sobol sequence,
# which counts more precisely than independent draws. Two of the games need a wrapper.
#
# - *On the manifold* it attacks a vector $v \in \mathbb R^k$. Its direction picks the direction of a latent
#   move, which goes on until the image has shifted by $\|v\|$. So the ball $\|v\| \le \varepsilon$ is
#   the budget in pixels.
# - *The nearest point* is computed by four damped Gauss–Newton steps, from an encoder's guess.
#
# Is the test circular? The prediction uses first derivatives on the boundary, at points that no attack
# sees. The attacks start away from it, move a finite distance through the full decoder, and count only
# answers that really change. The nearest-point rule does use Jacobians, but as a solver, at its own
# iterates. And the measurement is free to disagree, as it will.
#
# We check the wrappers before we trust their counts. For the first game we solve directly for each
# sample's nearest image on the boundary, which shows both false wins and missed ones. For the second we
# give the solver many more steps on the attacked images, and a second start at the true $z$, which shows
# only false wins. The chapter stops if either is off by more than 0.02, or if our Jacobian is not
# autograd's.


# %% tags=["hide-cell"]
def gauss_newton(tangent, x, z, steps, along=None):
    """Move z towards the nearest image to x. Given a beta as ``along``, keep beta . z fixed."""
    for _ in range(steps):
        image, J = tangent(z)
        gram, pull = J.mT @ J, (J.mT * (x - image)[:, None]).sum(dim=2)
        # Damp each coordinate on its own scale. Far out the decoder saturates, and J can be zero.
        gram = gram + (1e-3 * gram.diagonal(dim1=1, dim2=2)).clamp_min(1e-12).diag_embed()
        move = torch.linalg.solve(gram, pull)
        if along is not None:  # a Lagrange multiplier takes back the part that changes beta . z
            back = torch.linalg.solve(gram, along.expand_as(z))
            move = move - back * (move @ along / (back @ along))[:, None]
        z = z + move
    return z


def share_near_boundary(tangent, z, beta, budgets):
    """The risk on the manifold with no attack: solve for the nearest image on the boundary."""
    x, u = tangent(z)[0], foot(z, beta)
    distance = torch.full((len(z),), torch.inf)
    for _ in range(8):
        u = gauss_newton(tangent, x, u, 1, along=beta)
        distance = distance.minimum((tangent(u)[0] - x).norm(dim=1))
    return np.array([float((distance <= eps).float().mean()) for eps in budgets])


def attack(world, budgets, seed):
    G, beta = world.G, world.beta
    z = latents(beta, 512, seed, "attacks")
    x, y = G(z), (z @ beta > 0).long()
    # A row holds v and its sample's number, spaced so widely that no attack can change it.
    spacing = 4 * max(budgets)
    rows = torch.column_stack([spacing * torch.arange(len(z)), torch.zeros_like(z)])

    # Latent coordinates can differ a hundredfold in effect, which would stall a gradient attack.
    units = torch.stack([(G(z + step) - x).norm(dim=1).mean() for step in torch.eye(len(beta))])

    def walk(rows):
        sample, v = (rows[:, 0] / spacing).round().long(), rows[:, 1:]
        start, image, length, move = z[sample], x[sample], v.norm(dim=1, keepdim=True), v / units
        for _ in range(4):
            shift = (G(start + move) - image).norm(dim=1, keepdim=True)
            move = move * (length + 1e-6) / (shift + 1e-6)
        return start + move

    def nearest(x):
        with torch.no_grad():  # the last steps forget where they began, so they carry the gradient
            guess = gauss_newton(G.tangent, x, world.encode(x), 2)
        return gauss_newton(G.tangent, x, guess, 2)

    games = {
        "on": (lambda rows: walk(rows) @ beta, rows),
        "nearest": (lambda x: nearest(x) @ beta, x),
        "network": (world.network, x),
    }
    found = {
        name: empirical_risks(model, inputs, y, budgets, bounds=None, seed=seed)
        for name, (model, inputs) in games.items()
    }
    # Did the attack fool the rule, or only its solver? Solve for longer, and from the true z too.
    moved = found["nearest"].examples
    solved = [gauss_newton(G.tangent, moved, start, 12) for start in (nearest(moved), z)]
    first, second = ((G(each) - moved).norm(dim=1, keepdim=True) for each in solved)
    crossed = (torch.where(first < second, *solved) @ beta > 0) != y
    return found, {
        **{name: risks.boundary for name, risks in found.items()},
        "on, solved": share_near_boundary(G.tangent, z, beta, budgets),
        "nearest, confirmed": (found["nearest"].fell & crossed).float().mean(dim=1).numpy(),
    }


# %% tags=["hide-input"]
u = boundary(beta, seed)
assert torch.allclose(G.tangent(u[:8])[1], torch.vmap(torch.func.jacrev(G))(u[:8]), atol=1e-5)
found, measured = attack(world, budgets, seed)
disagreement = np.abs(measured["on"] - measured["on, solved"]).max()
unconfirmed = (found["nearest"].adversarial - measured["nearest, confirmed"]).max()
print(f"On the manifold, the attack and the direct solution differ by at most {disagreement:.1%}.")
print(f"Off it, the longer solve overturns the attack on at most {unconfirmed:.1%} of the samples.")
print(f"The nearest-point rule has SR {found['nearest'].standard:.1%}.")
print(f"The trained network has SR {found['network'].standard:.1%}.")
if max(disagreement, unconfirmed, found["nearest"].standard) > 0.02:
    raise RuntimeError(
        "The attacks and the solver disagree on over 2% of this decoder's samples, so their counts "
        "would test nothing. Lower k, or raise side."
    )

# %%
games = {
    "on": ("On the manifold", "Eq G.2"),
    "nearest": ("Off it, nearest point", "Eq G.2"),
    "network": ("Off it, trained network", "Eq G.3"),
}
gaps = {name: measured[name] - predicted[formula] for name, (_, formula) in games.items()}
if default:
    assert abs(gaps["on"][0]) <= 0.02 and abs(gaps["nearest"][0]) <= 0.02
    assert abs(gaps["network"][0]) <= 0.04
    assert gaps["nearest"][1] > 0.1  # the same check fails at the large budget
    assert measured["network"][0] > predicted["Eq G.2"][0] + 0.05  # and for the wrong victim
rows = {
    "Predicted by Eq G.2": predicted["Eq G.2"],
    games["on"][0]: measured["on"],
    games["nearest"][0]: measured["nearest"],
    "Predicted by Eq G.3": predicted["Eq G.3"],
    games["network"][0]: measured["network"],
}
table(pd.DataFrame(rows, columns).T.rename_axis("Boundary risk"), ".1%", markdown=True)

# %% [markdown]
# At the small budget Eq G.2 is within 0.02 of both its games. We hold Eq G.3 only to 0.04, an allowance
# set after trying several seeds: networks differ more from run to run, and one in the record below
# misses 0.02. At the large budget the attacker does better than predicted.

# %% [markdown]
# ## Other sizes and budgets
#
# A record holds the same experiment for twelve more decoders: six sizes, with two seeds each. It goes up
# to $k = 16$, where the attack on the manifold is no longer reliable: for one decoder it finds up to 0.08
# less than the direct solution. The next section defines the radius of curvature.

# %% tags=["hide-input"]
record = book_record("learned-generator")
print(f"Made on {record['date']} by: {record['command']}")
runs = pd.DataFrame(record["runs"])
lists = [name for name, value in record["runs"][0].items() if isinstance(value, list)]
cases = runs.explode(lists, ignore_index=True).astype(dict.fromkeys(lists, float))
styles = {"on": (BLUE, "o"), "nearest": (RED, "^"), "network": (GREEN, "s")}

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Boundary risk of images from a decoder trained on digits, against the $\\ell_2$ budget in pixels. Lines are predicted from Jacobians before any attack, and points are counted by attacking 512 images. Each is the mean of two decoders. The lower line serves two games, and the upper adds the trained network's own gradient. Points sit on their lines at small budgets. Most lift off in the shaded zone, and the network's sooner. The zone starts at half the decoder's radius of curvature, a limit drawn after seeing these points."}, "image": {"alt": "Six panels, for latent dimensions 2 to 16 and images of 7 to 28 pixels a side. In each, three sets of points follow two rising lines at small budgets, and mostly lie above them at large budgets."}}
fig, grid = plt.subplots(2, 3, figsize=(7, 5.4), sharey=True)
for ax, (size, group) in zip(grid.flat, cases.groupby(["k", "side"], sort=False), strict=True):
    mean = group.groupby("eps").mean()
    edge = 1.07 * mean.index[-1]
    ax.axvspan(
        group.radius.mean() / 2, edge, color="0.93", label="past half the radius of curvature"
    )
    for formula, colour, label in (
        ("Eq G.2", "black", "predicted from the Jacobian"),
        ("Eq G.3", GREEN, "predicted for the network"),
    ):
        ax.plot([0, *mean.index], [0, *mean[formula]], color=colour, lw=1.2, label=label)
    for name, (colour, marker) in styles.items():
        label = f"attacked {games[name][0].lower()}"
        ax.plot(mean[name], marker, color=colour, ms=5.5, mfc="none", mew=1.3, label=label)
    ax.set(title="$k = {0}$, {1} × {1} pixels".format(*size), xlim=(0, edge), ylim=(0, 1.04))
for ax in grid[1]:
    ax.set_xlabel(r"budget $\varepsilon$")
for ax in grid[:, 0]:
    ax.set_ylabel("boundary risk")
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2)
plt.show()

# %% [markdown]
# Here is the nearest-point rule at one budget, $\varepsilon = 0.2$, with the median stretch on the
# boundary.

# %% tags=["hide-input"]
by_size = cases[cases.eps == 0.2].groupby(["side", "k"]).mean()
names = [f"{side} × {side}, $k = {k}$" for side, k in by_size.index]
shown = {"stretch": r"$\sigma_\beta$", "Eq G.2": "BR predicted", "nearest": "BR measured"}
table(by_size[list(shown)].rename(columns=shown).set_axis(names), markdown=True)

# %% [markdown]
# Both of the paper's trends appear. Fewer latent dimensions mean more stretch in each, and less risk.
# Doubling the side would double the stretch if it only
# [repeated pixels](latent_images.ipynb#exercises). Here it does more than that, presumably because
# the finer images show detail that averaging had blurred. The gain needs a budget that does not grow with the picture.
#
# The trained network errs on under 3 clean images in 100, yet at $k \le 8$ it has roughly two to
# three times the nearest-point rule's risk at small budgets. Its median $\rho$ there lies between 0.29 and 0.49: most of
# its gradient points off the manifold, where no training image ever corrected it.
#
# ## Where curvature ends it
#
# The derivation dropped $G$'s second derivative. Take the cheapest way across from step 1, scaled so
# that $\|J\Delta\| = 1$. After a distance $\varepsilon$ along it, the image has strayed from its
# linear forecast by about $\varepsilon^2/2L$, where
#
# $$
# \frac1L = \Big\|\frac{\partial^2}{\partial s^2}\,G(u + s\Delta)\Big\|_{s = 0} .
# $$
#
# We call the median of $L$ over the boundary the decoder's *radius of curvature*, though it counts
# changes of speed as well as turns. It too needs no attack. The forecast's relative error is about
# $\varepsilon/2L$, so $\varepsilon/L$ should say when the prediction fails.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Measured less predicted boundary risk for twelve decoders at five budgets each, against the budget in units of the decoder's radius of curvature $L$. The band is $\\pm 0.02$. Against the nearest-point rule, the decoders leave it between $\\varepsilon = L/2$ and about $L$. On the manifold most leave later, and the trained networks sooner. Gaps shrink again where the risk nears 1."}, "image": {"alt": "Three scatter plots with a logarithmic horizontal axis. In each, points lie in a narrow band around zero on the left, and rise out of it on the right. In the first, a few points lie below the band."}}
bend = cases.eps / cases.radius
errors = pd.DataFrame({name: cases[name] - cases[formula] for name, (_, formula) in games.items()})
fig, axes = plt.subplots(1, 3, figsize=(7, 2.8), sharey=True)
for ax, (name, (colour, marker)) in zip(axes, styles.items(), strict=True):
    ax.axhspan(-0.02, 0.02, color="0.88")
    ax.semilogx(bend, errors[name], marker, color=colour, ms=4, mfc="none")
    ax.set(title=games[name][0], xlabel=r"$\varepsilon / L$")
    ax.set_xticks([0.1, 0.5, 1, 3], ["0.1", "0.5", "1", "3"])
axes[0].set_ylabel("measured − predicted")
plt.show()

# %% tags=["hide-input"]
bands = pd.cut(bend, [0, 0.3, 0.5, 1, np.inf], labels=["0–0.3", "0.3–0.5", "0.5–1", "Above 1"])
worst = errors.abs().groupby(bands, observed=True).max()
shown = worst.set_axis(["On the manifold", "Nearest point", "Network"], axis=1)
table(shown.rename_axis(r"Largest gap, by $\varepsilon/L$"), markdown=True)

# %% [markdown]
# Up to $\varepsilon = L/2$, Eq G.2 is within 0.02 in all but one of 62 comparisons. That one is on the
# manifold at $k = 16$, and it is the attack that falls short: the direct solution is within 0.003 of
# the prediction. The same decoder gives the other points below the band. The networks have curvature of
# their own, and Eq G.3 lasts only to about $0.3L$, with one miss in 22, of 0.024. We drew these limits
# after seeing the record, and have not tested them on fresh decoders. Nor does the record show that $L$
# is the right unit, since it is nearly proportional to the side of the image for all but the two
# decoders with $k = 16$.
#
# Is curvature really the cause? We can turn it down. The decoder $G(\tau z)/\tau$ has $\tau$
# times the second derivative, and tends to a linear one. We keep the large budget, and solve for the
# risk on the manifold.

# %%
z = latents(beta, 1024, seed, "solutions")
rows = {}
for factor in (1, 0.5, 0.25, 0.01):

    def flatter(z, factor=factor):
        x, J = G.tangent(factor * z)
        return x / factor, J

    (said,) = within_reach(stretch(flatter(u)[1], beta), budgets[1:])
    (solved,) = share_near_boundary(flatter, z, beta, budgets[1:])
    rows[factor] = {"BR predicted": said, "BR solved": solved}
flattened = pd.DataFrame(rows).T
gap = flattened["BR solved"] - flattened["BR predicted"]
assert (abs(gap[0.01]) < 0.005 and gap[1] > 0.02) or not default
table(flattened.rename_axis(r"$\tau$"), ".1%", markdown=True)

# %% [markdown]
# The gap closes, as Proposition G.1 says it must. It is far smaller than $\varepsilon/2L$ would suggest,
# because to leading order a change of speed that helps the attacker on one side of the boundary hinders
# it on the other. What is left mostly helps the attacker, and more so off the manifold, as Exercise 1
# shows on a circle.
#
# ## Does the smallest singular value still decide?
#
# It still gives a bound. Eq G.1 puts $\sigma_\beta$ between the least and greatest singular values of
# $J$, and $2\Phi(a) - 1 \le a\sqrt{2/\pi}$. So Eq G.2 is at most
#
# $$
# \sqrt{\frac2\pi}\;\mathbb E_u\frac{\varepsilon}{\sigma_\beta(u)}
# \le \sqrt{\frac2\pi}\;\mathbb E_u\frac{\varepsilon}{\sigma_{\min}(J(u))} .
# $$
#
# This is [the sharp bound of Theorem 3.3](latent_glm.ipynb#theorem-33-the-same-limit), averaged over the
# boundary. But it need not be close. Keep the decoder and change only the rule, by turning $\beta$ to
# the directions that $J$ stretches least and most on average. Here is the risk on the manifold at the
# small budget, beside Eq G.2 as it stands and with $\sigma_{\min}$ in place of $\sigma_\beta$.

# %%
J = G.tangent(z)[1]
directions = torch.linalg.eigh((J.mT @ J).mean(dim=0)).eigenvectors.T
rules = {"Least stretched": directions[0], "3 against 5": beta, "Most stretched": directions[-1]}
rows = {}
for name, rule in rules.items():
    J = G.tangent(boundary(rule, seed))[1]
    samples = latents(rule, 1024, seed, "solutions")
    rows[name] = np.concatenate(
        [
            within_reach(torch.linalg.svdvals(J)[:, -1], budgets[:1]),
            within_reach(stretch(J, rule), budgets[:1]),
            share_near_boundary(G.tangent, samples, rule, budgets[:1]),
        ]
    )
by_least, by_stretch, solved = np.transpose(list(rows.values()))
assert (by_stretch <= by_least + 1e-4).all()  # rounding only
if default:
    assert np.abs(by_stretch - solved).max() <= 0.02 and by_least[-1] > solved[-1] + 0.04
labels = [r"By $\sigma_{\min}$", r"By $\sigma_\beta$", "Solved"]
table(pd.DataFrame(rows, labels).T.rename_axis(r"BR, with $\beta$"), ".1%", markdown=True)

# %% [markdown]
# The risk follows $\sigma_\beta$. The smallest singular value comes closest when the label happens to
# depend on the weakest direction. In the record, at $\varepsilon = 0.2$, it is further from the
# nearest-point rule's risk the more dimensions there are.

# %% tags=["hide-input"]
shown = {
    "sigma_min": r"Median $\sigma_{\min}$",
    "by sigma_min": r"BR by $\sigma_{\min}$",
    "nearest": "BR measured",
}
table(by_size.loc[14, list(shown)].rename(columns=shown).rename_axis("$k$"), markdown=True)

# %% tags=["remove-cell"]
small, widest = bend <= 0.5, cases[cases.k == 16]
missed = errors.loc[small, ["on", "nearest"]].abs() > 0.02
assert len(runs) == 12 and missed.size == 62 and missed.sum().tolist() == [1, 0]
miss = cases.loc[missed.on.idxmax()]
assert miss.k == 16 and abs(miss["on, solved"] - miss["Eq G.2"]) < 0.003
assert cases[errors.on < -0.02].groupby(["k", "seed"]).ngroups == 1
early = errors.network[bend <= 0.3].abs()
assert len(early) == 22 and (early > 0.02).sum() == 1 and round(early.max(), 3) == 0.024
assert round(errors.nearest.max(), 1) == 0.2 and runs.doubts.sum() == runs["SR nearest"].sum() == 0
assert (cases.nearest - cases["nearest, confirmed"]).max() < 0.015
assert by_size.stretch[14].is_monotonic_decreasing and by_size.nearest[14].is_monotonic_increasing
assert (by_size["by sigma_min"] - by_size.nearest)[14].is_monotonic_increasing
shortfall = cases["on, solved"] - cases.on
assert round(shortfall.max(), 2) == 0.08 and shortfall[cases.k < 16].abs().max() < 0.005
assert (runs.radius * 14 / runs.side)[runs.k < 16].between(0.7, 1).all()
outside = bend[errors.nearest > 0.02].groupby([cases.k, cases.side, cases.seed]).min()
assert len(outside) == 12 and outside.between(0.5, 1.15).all()
assert (by_size.stretch.xs(4, level="k").pct_change().dropna() > 1).all()
narrow = cases[(cases.k <= 8) & (bend <= 0.3)]
assert (narrow.network / narrow.nearest).round().between(2, 3).all()
assert narrow.rho.between(0.29, 0.49).all() and runs["SR network"].max() < 0.03
assert set(widest.idle) == {4, 5} and (cases.idle[cases.k < 16] == 0).all()
assert by_size.loc[(14, 16), ["without idle", "Eq G.2"]].round(2).tolist() == [0.18, 0.23]

# %% [markdown]
# At $k = 16$ training leaves four or five latent coordinates almost idle. Then $\sigma_{\min}$ is near
# zero and its bound says nothing, while the risk is moderate. Yet the idle coordinates do count. Leave
# them out of $J$ and the prediction drops from 0.23 to 0.18, below the measurement. Exercise 3 says why.
#
# ## The answer
#
# - **The Jacobian predicts the boundary risk at small budgets.** To first order the risk is Eq G.2, both
#   on the manifold and off it against the nearest-point rule (*derived*, for a generator that never
#   levels off). Our decoders do level off, yet it is good to 0.02 up to half their radius of curvature,
#   but for one case where the attack falls short. Beyond that it is mostly too hopeful, by up to about
#   0.2 (*observed*, with the limit drawn afterwards).
# - **In those two games the smallest singular value bounds the risk, and does not decide it.** What
#   decides is the stretch across the boundary, $\sigma_\beta$, averaged as $1/\sigma_\beta$ (*derived*,
#   at small budgets).
# - **For a trained network the decoder gives only a floor.** The risk also depends on $\rho$, which
#   belongs to the network (*derived* for an exact Bayes rule). At $k \le 8$ and small budgets, ours have
#   roughly two to three times the floor (*observed*).
#
# All of this concerns one small architecture and images that it drew itself. Real digits lie off its
# manifold, and we have not attacked them here. The nearest-point rule is a local solver's answer, and
# every attack gives only a lower bound.
#
# ## Exercises
#
# **Exercise 1.** Let $k = 1$, $y = \operatorname{sign} z$, and let $G$ run round a circle of radius $L$
# at unit speed. Ignore the far side of the circle. Up to what $|z|$ does the attacker win with
# $\varepsilon < L$, on the manifold and against the nearest-point rule?
#
# <details><summary>Solution</summary>
#
# Here $\sigma_\beta = 1$, so Eq G.2 says $\varepsilon$. On the manifold the attacker pays for the chord
# to $G(0)$, which is $2L\sin(|z|/2L)$. The nearest-point rule changes its answer on the ray from the
# centre through $G(0)$, which is only $L\sin(|z|/L)$ away. So the two thresholds are
#
# $$
# \begin{aligned}
# 2L\arcsin\frac{\varepsilon}{2L} &\approx \varepsilon\Big(1 + \frac{\varepsilon^2}{24L^2}\Big), \\
# L\arcsin\frac{\varepsilon}{L} &\approx \varepsilon\Big(1 + \frac{\varepsilon^2}{6L^2}\Big).
# \end{aligned}
# $$
#
# Both exceed the prediction, the second by four times as much. The code attacks a point on either side
# of the second threshold, with $L = 1$.
#
# </details>

# %% tags=["hide-cell"]
threshold = np.arcsin(0.8)
angles = torch.tensor([0.99, 1.01]) * threshold
points, ones = torch.column_stack([angles.cos(), angles.sin()]), torch.ones(2, dtype=torch.long)
risks = empirical_risks(lambda x: torch.atan2(x[:, 1], x[:, 0]), points, ones, 0.8, bounds=None)
assert risks.fell.tolist() == [True, False]
print(f"A budget of 0.8 wins at z = {angles[0]:.3f}, and loses at z = {angles[1]:.3f}.")

# %% [markdown]
# **Exercise 2.** Show that, however curved $G$ is, the nearest-point rule's boundary risk at
# $\varepsilon$ is at most the risk on the manifold at $2\varepsilon$. What follows for other Bayes rules?
#
# <details><summary>Solution</summary>
#
# Suppose that $x'$ fools the rule, so that $\hat z$ is across the boundary. Since $x$ is itself on the
# manifold, $G(\hat z)$ is no further from $x'$ than $x$ is. By the triangle inequality it is within
# $2\varepsilon$ of $x$, and so it is a winning move on the manifold. That risk is a floor for every
# Bayes rule. So none of them does better at $2\varepsilon$ than the nearest-point rule does at
# $\varepsilon$. The code checks this on the record, wherever it holds both budgets.
#
# </details>

# %% tags=["hide-cell"]
pairs = cases.merge(cases.assign(eps=cases.eps / 2), on=["k", "side", "seed", "eps"])
assert (pairs.nearest_x <= pairs["on, solved_y"]).all()
print(f"The inequality holds in all {len(pairs)} cases.")

# %% [markdown]
# **Exercise 3.** Let $G(z) = (z_1,\ z_2/200)$, and let $\beta$ be proportional to $(1,\ 1/200)$. Both the
# image and the label all but ignore $z_2$. What is $\sigma_\beta$? Where does the best attack of size
# $0.2$ take $z$?
#
# <details><summary>Solution</summary>
#
# The two small numbers cancel in Eq G.1, which gives $\sigma_\beta^{-2} \approx 1 + 1$. So
# $\sigma_\beta \approx 0.71$, where it would be $1$ without $z_2$, and $\sigma_{\min}$ is $0.005$. The best
# move is parallel to $(J^\top J)^{-1}\beta$, and so to $(1, 200)$. It spends $0.14$ on each pixel, and
# shifts $z_2$ by 28 standard deviations. That image is on the manifold, but no sample would ever come
# near it. A rule that ignored $z_2$ would give up very little accuracy, and be more robust.
#
# </details>
