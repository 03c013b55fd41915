"""Why do the students of the record paper-mnist end below the published ones?

Each study keeps that run's teacher and perturbed sets, and changes only how a student trains.
"""

from dataclasses import replace

from advlib import Settings, fit, measure
from advlib.experiments import Result
from advlib.hardware import check_device, repeatable
from advlib.nets import NETWORKS
from advlib.seeds import derived_seed
from advlib.steps.networks import Blueprint
from advlib.steps.scratch import fit_input_layers
from advlib.training import Trainer
from studies.options import Options
from studies.runs import curve, run_cell
from studies.writer import Record

SEEDS = 1, 2  # the run itself has 0
LATE_FALL = 87  # the epoch after which the published curve of student D grows quiet


def other_seeds(options: Options) -> Record:
    result = paper_run("R", options)
    runs = [train_again(result, "R", seed, options) for seed in SEEDS]
    return {"first": result.accuracy, "runs": runs}


def other_student_d(options: Options) -> Record:
    result = paper_run("D", options)
    return {"first": result.accuracy, "runs": [train_again(result, "D", 1, options)]}


def late_fall(options: Options) -> Record:
    """The run's own student D, but with a rate that falls only once, and late. It cannot resume."""
    result = paper_run("D", options)
    data, plan = result.data, result.plan
    assert data is not None  # a run that has just ended holds it
    device = check_device(options.device)
    perturbed = result.perturbed("D")
    x = perturbed.images.to(device)
    seed = derived_seed(result.record["settings"]["seed"], "student")
    blueprint = Blueprint(NETWORKS[plan.student_arch], data.shape, len(data.classes))
    model = blueprint.build(seed, device)
    fit_input_layers(model, x, plan.student.batch_size, keep_fitted=False)
    trainer = Trainer(model, plan.student, seed=seed)
    losses, accuracies = [], []
    for done in range(plan.student.epochs):
        if done == LATE_FALL:
            trainer.training = replace(plan.student, lr=plan.student.lr / 10)
        never_stalling = [2.0**-epoch for epoch in range(done)]  # so the schedule keeps its rate
        with repeatable():
            losses.append(round(trainer.train_epoch(x, perturbed.targets, never_stalling), 5))
        accuracies.append(measure(model, data.x_test, data.y_test).accuracy)
        print(f"epoch {done + 1}: loss {losses[-1]}, accuracy {accuracies[-1]}", flush=True)
    run = {"fall": LATE_FALL, "loss": losses, "accuracy": accuracies}
    return {"first": result.accuracy, "runs": [run]}


def paper_run(student: str, options: Options) -> Result:
    return run_cell(Settings(recipe="paper", dataset="mnist", students=(student,)), options)


def train_again(result: Result, student: str, seed: int, options: Options) -> Record:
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
    return {"seed": seed, "notes": trained.stage.notes} | curve(trained)
