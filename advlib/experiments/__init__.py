"""Learning from adversarial perturbations: three steps, the run made of them, and its results."""

from advlib.experiments.fitting import Trained, fit
from advlib.experiments.measuring import Score, measure
from advlib.experiments.perturbing import Attack, PerturbedSet, load_perturbed, perturb
from advlib.experiments.result import Result, load_result
from advlib.experiments.run import run_experiment
from advlib.experiments.settings import Settings
from advlib.experiments.stages import Stage, Workspace
from advlib.experiments.students import draw_targets

__all__ = [
    "Attack",
    "PerturbedSet",
    "Result",
    "Score",
    "Settings",
    "Stage",
    "Trained",
    "Workspace",
    "draw_targets",
    "fit",
    "load_perturbed",
    "load_result",
    "measure",
    "perturb",
    "run_experiment",
]
