"""The legend of an evaluation's table: its planners, and its columns with their units."""

from metaplan.compiler_api import Objective

from .summary import Evaluation


def format_effort_unit(objective: Objective) -> str:
    """Return the unit in which `objective` measures effort."""
    if (seconds := objective.seconds_per_effort) is None:
        return "your solver's units"
    return "seconds" if seconds == 1 else f"units of {seconds:.3g} s"


def format_total_unit(objective: Objective) -> str:
    """Return the unit of the totals of `objective`."""
    if objective.kind in ("exponential", "custom"):
        return "units of the objective"
    return f"units of plan {'value' if objective.maximise else 'cost'}"


def describe_columns(evaluation: Evaluation) -> dict[str, str]:
    """Return the meaning and the unit of each column of `evaluation.format_cells`, by its header."""
    objective = evaluation.policy.objective
    noun, operator = ("value", "−") if objective.maximise else ("cost", "+")
    formula = f"plan {noun} {operator} ε × effort"
    if objective.kind in ("exponential", "custom") or objective.cost_scale != objective.effort_scale:
        formula = f"the problem's {objective.kind} objective"
    effort = "time that the vehicle waits" if objective.moving else "work of the solves"
    direction = "Higher" if objective.maximise else "Lower"
    descriptions = [
        f"The mean {noun} of the returned plan, in the problem's units.",
        f"The mean {effort} in an episode, in {format_effort_unit(objective)}.",
        f"The mean of {formula}, in {format_total_unit(objective)}. {direction} is better.",
        "The distance of the total from that of perfect foresight. Lower is better.",
        "Half the width of the 95% confidence interval of the regret.",
        "The fraction of episodes that end with a plan.",
        "The planner's own time in an episode, in milliseconds.",
        "The mean time of an episode, with its solves, in milliseconds.",
        "The time within which 99% of episodes end, in milliseconds.",
    ]
    return dict(zip(evaluation.format_cells()[0][1:], descriptions))


def describe_planners(evaluation: Evaluation) -> list[tuple[str, str]]:
    """Return the label and the description of each row of `evaluation`."""
    return list(map(evaluation.describe_planner, evaluation.rows))
