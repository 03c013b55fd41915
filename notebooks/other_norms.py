# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Other norms, and no picture at all
#
# [Figure 1](fig1.ipynb) spends an L2 budget, which lets the attack draw faint strokes. Does the
# lesson depend on that shape? Can ten pixels teach? And can a perturbation teach with no digit
# under it? The authors' longer version reports all three. Everything here is **observed**: the
# theory of Part I covers only L2.

# %% tags=["parameters", "hide-input"]
seed = 0
device = "auto"
run_dir = "runs"

# %% tags=["hide-cell"]
from advlib.presentation.parameters import refuse_unknown_parameters

refuse_unknown_parameters(globals())

import matplotlib.pyplot as plt
import pandas as pd
import torch

import advlib
from advlib.experiments.collect import recorded_table
from advlib.experiments.published import published_accuracy
from advlib.experiments.recipes import BUDGETS
from advlib.presentation.experiment_plots import plot_perturbed_rows
from advlib.presentation.style import use_book_style
from advlib.presentation.tables import STUDENT_NAMES, mean_and_spread

use_book_style()

# %% [markdown]
# ## Three shapes of budget
#
# - **L2** bounds the length of the change.
# - **L∞** bounds the change of each pixel, so the attack moves nearly all of them to the limit.
# - **L0** bounds the *number* of pixel values that change, each by as much as the box allows.
#
# We train a small teacher, and push the same digits towards the next class under each of the
# paper's budgets.

# %%
small = advlib.Settings(
    samples=1000, epochs=5, students="D", seed=seed, device=device, run_dir=run_dir
)
result = advlib.run_experiment(small)
teacher, x = result.networks["clean"].model, result.data.x_train[::170]
targets = (result.data.y_train[::170] + 1) % 10

rows = {"clean": x}
for (norm, eps), order in zip(BUDGETS["mnist"].items(), (2, torch.inf, 0), strict=True):
    rows[f"{norm}, ε = {eps:g}"] = found = advlib.pgd(
        teacher, x, targets, eps, norm=norm, targeted=True
    )
    sizes = (found - x).flatten(1).norm(order, dim=1)
    assert eps * 0.99 <= sizes.min() and sizes.max() <= eps * (1 + 1e-5)  # spent, and kept

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The same digits, each pushed towards the next class. L2 adds and removes faint strokes, L∞ covers the image with a pattern, and L0 flips ten pixels."}, "image": {"alt": "Four rows of digits: clean, and perturbed under the L2, L-infinity and L0 budgets."}}
plot_perturbed_rows(rows, [f"towards {target}" for target in targets.tolist()])
plt.show()

# %% [markdown]
# The L0 attack needs its own projection, which we **derive** here. After a step lands on $v$, a
# coordinate that is dropped costs $v_j^2$ in squared distance. One that is kept can at best move
# to $\operatorname{clip}(v)_j$, and costs $(v_j - \operatorname{clip}(v)_j)^2$. The costs add, so the
# nearest allowed point keeps the $\varepsilon$ coordinates with the largest saving,
#
# $$
# v_j^2 - \bigl(v_j - \operatorname{clip}(v)_j\bigr)^2 .
# $$
#
# Keeping the largest $|v_j|$ instead would waste the budget on black pixels that want to be darker.
# The allowed set is not convex, so the attack as a whole is a heuristic, and may miss the best pixels.
#
# ## Do they teach?
#
# These are recorded runs of the `quick` recipe on the digit sample, with three seeds: test accuracy
# in per cent, as mean ± standard deviation. The **published** values are for all of MNIST, the
# paper's ConvNet and 100 epochs, [read from the authors' plots](reproduction.ipynb).

# %% tags=["hide-input"]
runs = recorded_table("quick", "norms")
table = {}
for norm, of_norm in runs.groupby("norm", sort=False):
    published = published_accuracy("mnist", norm)
    for student in "RD":
        ours = of_norm[of_norm["network"] == student]
        table[f"{norm}, eps {ours['eps'].iloc[0]:g}", student] = {
            "teacher fooled": mean_and_spread(ours["attack_success"]),
            "accuracy": mean_and_spread(ours["accuracy"]),
            "published": f"{100 * published[student]:g}",
        }
print(pd.DataFrame.from_dict(table, orient="index").to_string())

accuracy = runs.pivot(index="seed", columns=["norm", "network"], values="accuracy")
assert (accuracy.xs("R", axis=1, level="network") > 0.6).all(axis=None)
assert (accuracy["linf", "D"] > accuracy["l2", "D"]).all()
assert (accuracy["l2", "D"] > accuracy["l0", "D"]).all() and (accuracy["l0", "D"] > 0.1).all()

# %% [markdown]
# **All three shapes teach**, even ten pixels. Under L∞ and L0, three of our four students do far
# better than the published ones. That is a difference between experiments, and not a
# correction. Our network is another one, and so are our attacks: the authors' L∞ attack rescales its
# step where PGD takes signs, and we have not compared our L0 attack with theirs. We have not found
# out which difference matters. [The next chapter](what_teaches.ipynb) shows how much the
# network alone can change.
#
# ## Perturbed noise
#
# A sceptic may suspect that the digits leak through, whatever their labels. So replace every
# training image by uniform noise before the attack. The student then never sees a digit.
# [The previous chapter](perturbed_noise.ipynb) derives what it should learn in the solvable model.
# This record is one seed of the `cpu` recipe on all of MNIST, with the L2 budget of 2.

# %% tags=["hide-input"]
noise = recorded_table("noise-mnist").set_index("network")["accuracy"]
for network, share in noise.items():
    print(f"{STUDENT_NAMES[network]:<25} {100 * share:.1f}")
assert noise["R"] > 0.5 and abs(noise["no_perturbation"] - 0.1) < 0.05

# %% [markdown]
# **Perturbed noise teaches too.** The student gets more than half of the test digits right without
# having seen one, and the same noise without perturbations stays at chance. The best that we read
# from the authors' plots for this setting is about 37%, again with another network.
#
# To run these, give Figure 1 `-p norm linf`, `-p norm l0` or `-p base noise`. The records come from
# `python tools/record.py norms` and `python tools/record.py noise-mnist`.
#
# ## Exercises
#
# **Exercise 1.** An image has 784 pixels. How long, in L2, can a perturbation be under each of the
# other two budgets? Is it fair to call one norm a better teacher than another?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"}
# No: the budgets are of different sizes, and the table mixes size with shape.
longest = {"linf": 0.3 * 784**0.5, "l0": 10**0.5}
for (norm, bound), found in zip(longest.items(), list(rows.values())[2:], strict=True):
    assert 2 < (found - x).flatten(1).norm(dim=1).min() <= bound * (1 + 1e-5)
    print(f"{norm}: up to {bound:.1f}, against 2 for l2")

# %% [markdown]
# **Exercise 2.** For a linear score $w^\top x$, find the best way to raise it by changing one pixel of
# $x = (1, 0.2, 0.5)$, with $w = (9, 2, -3)$. Check that `pgd` finds it.

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"}
# Each pixel offers its weight times its room: 0, 1.6 and 1.5. The largest weight is of no use.
score = torch.nn.Linear(3, 1, bias=False)
score.weight.data = torch.tensor([[9.0, 2.0, -3.0]])
found = advlib.pgd(
    score, torch.tensor([[1.0, 0.2, 0.5]]), torch.tensor([1]), 1, norm="l0", targeted=True
)
assert torch.allclose(found, torch.tensor([[1.0, 1.0, 0.5]]))
print(found)
