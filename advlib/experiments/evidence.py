"""What a run does and does not show."""

from advlib.experiments.result import Result
from advlib.experiments.students import CONTROLS, LABELS, TARGETS
from advlib.intervals import wilson_interval


def findings(result: Result) -> dict[str, tuple[bool, str]]:
    """For each student, whether the run shows that perturbations taught it, and why or why not.

    Chance is not the bar. A constant answer earns the largest class's share, and a network that
    learnt only noise can still sort the classes by luck. So a student must beat the constant
    answer, and the best epoch of controls that had its own labels, by its 95% interval and theirs.
    One that kept trained weights must also beat what it scored before it saw a perturbation.
    """
    tested, students = result.record["data"]["test"], result.record["settings"]["students"]
    labels = result.networks["clean"].labels
    if labels is None:
        raise ValueError("This run was stored without its test labels. Run it again.")

    constant = int(labels.bincount().max()) / tested
    curves = [result.networks[name].test_accuracies for name in students if name in CONTROLS]
    kept = result.record["students_kept"]
    start = f" It did not start from scratch, but kept {kept[0]} and so on." if kept else ""
    found = {}
    for name in (name for name in students if name in TARGETS):
        low, taught = wilson_interval(result.accuracy[name], tested)[0], False
        initial = result.networks[name].initial_accuracy
        if low <= constant:
            text = "does not clearly beat always answering the largest class."
        elif initial is not None and low <= wilson_interval(initial, tested)[1]:
            text = f"does not clearly beat the {initial:.1%} that it started with."
        elif name != students[0] or not curves:
            text = f"has no control of its own to beat. For one, set students to {name},shuffled."
        elif low <= wilson_interval(max(map(max, curves)), tested)[1]:
            text = "does not clearly beat its controls."
        else:
            taught = True
            text = "learnt from the perturbations: it beats its controls, and any constant answer."
        found[name] = taught, f"{LABELS[name].replace('student', 'Student')} {text}{start}"
    return found
