"""How much of the paper's figure for MNIST is the luck of one student? Train more on its set."""

from dataclasses import replace

from advlib import Settings, fit, run_experiment
from advlib.experiments import Result
from advlib.seeds import derived_seed
from studies.options import Options
from studies.runs import TRIAL, curve, placed
from studies.writer import Record

SEEDS = 1, 2  # the run itself has 0


def further_students(options: Options) -> Record:
    """The teacher and the perturbed set are those of the record paper-mnist."""
    cell = placed(Settings(recipe="paper", dataset="mnist", students="R"), options)
    result = run_experiment(replace(cell, **TRIAL) if options.trial else cell)
    return {
        "first": result.accuracy,
        "runs": [train_student(result, "R", seed, options) for seed in SEEDS],
    }


def train_student(result: Result, student: str, seed: int, options: Options) -> Record:
    """Train as the run did, from other initial weights and on other batches."""
    data = result.data
    assert data is not None  # a run that has just ended holds it
    perturbed = result.perturbed(student)
    trained = fit(
        result.plan.student_arch,
        perturbed.images,
        perturbed.targets,
        result.plan.student,
        classes=len(data.classes),
        seed=derived_seed(seed, "student"),
        watch=(data.x_test, data.y_test),
        workspace=replace(options.workspace, name=f"student {student}, seed {seed}"),
    )
    return {"student": student, "seed": seed, "notes": trained.stage.notes} | curve(trained)
