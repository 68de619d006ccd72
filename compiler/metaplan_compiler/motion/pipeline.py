"""`compile_planner`: from a robot and training problems to a `MotionPlanner` and its files."""

import shutil
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from hashlib import sha256
from itertools import count
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated, Any

from metaplan import MotionPlanner
from metaplan.compiler_api import MAX_DIAGONAL_STEPS, MIN_RESOLUTION, RELEASE, PlannerConfig, Robot

from ..export.files import write_artifacts
from ..export.onnx_model import export_planner_model
from ..parallel.journal import Journal
from ..parallel.runner import run_tasks
from ..readers.schema import RunOptions, in_range, validate
from ..utils.errors import ProblemError
from .problems import MotionProblem, list_unique_checksums, validate_problems
from .report import format_report, summarize_training
from .robots import RobotSource, build_robot
from .rollouts import Rollout, RolloutJob
from .training import Training, train_planner

# The default risk weight is this at an epsilon of REFERENCE_PRICE × the resolution, and grows as its square root.
REFERENCE_RISK_WEIGHT, REFERENCE_PRICE = 22.0, 0.02
MIN_RISK_WEIGHT, MAX_RISK_WEIGHT = 2.0, 40.0
MAX_ATTEMPTS = 20
RECHECK_COUNT = 8  # of a resumed rollout's valid samples, and of its invalid ones


class _Options(RunOptions):
    epsilon: Annotated[float, in_range(0, 1e6)]
    resolution: Annotated[float, in_range(MIN_RESOLUTION, 1e6)]
    seed: Annotated[int, in_range(0, 2**32 - 1, is_integer=True)]


def compile_planner(
    robot: RobotSource,
    problems: Iterable[Mapping[str, Any]] = (),
    epsilon: float = 0.001,
    resolution: float = 0.05,
    *,
    output: str | PathLike[str] | None = None,
    tip: str | None = None,
    joints: Sequence[str] | None = None,
    seed: int = 0,
    workers: int | None = None,
    dask: str | None = None,
    timeout: float | None = None,
    reuse: bool = False,
    quiet: bool = False,
) -> MotionPlanner:
    """Return a planner that is trained on `problems`, and write its files to the directory `output`, if given.

    `robot` is a URDF file, or a (lower, upper) pair for each joint. The link `tip` or the names `joints` select
    a URDF's joints. Each problem has `is_valid`, `start`, `goal` and optionally `context`, as `MotionPlanner.plan`
    takes them, and may have a `name` for messages. `epsilon` is the path length that one check is worth, and
    `resolution` the longest step between checks.

    `workers`, `dask`, `timeout` and `reuse` are as for `collect`. With `output`, the same call resumes after a kill.
    Unless `quiet`, the held-out results are printed. Raise `ProblemError` if an argument is invalid, or if no problem
    can be solved. Other unsolved problems are skipped, with a warning.
    """
    start_time = perf_counter()
    values = {"epsilon": epsilon, "resolution": resolution, "seed": seed, "workers": workers, "timeout": timeout}
    options, model = validate(_Options, values), build_robot(robot, tip, joints)
    checked, planner = validate_problems(problems, model, _choose_config(model, options.epsilon, options.resolution))
    training, directory = Training(planner), None if output is None else Path(output)
    with ExitStack() as cleanup:
        if checked:
            parent = directory or Path(cleanup.enter_context(TemporaryDirectory(prefix="metaplan-")))
            inputs = {"settings": [model.pack(), options.resolution, options.seed, RELEASE]}
            inputs |= {"problems": [(problem.start, problem.goals, problem.context) for problem in checked]}
            run_options = {"workers": options.workers, "dask": dask, "timeout": options.timeout, "reuse": reuse}
            runner = _JobRunner(parent / f".training-{options.epsilon!r}", {"inputs": inputs, **run_options})
            training = train_planner(planner, checked, runner.run_job, options.seed)
            runner.report_skipped(training.rollouts, checked)
        summary = summarize_training(training)
        planner = training.planner
        checksums = list_unique_checksums(checked)
        planner.provenance = {"release": RELEASE, "problems": len(checked), "problem_checksums": checksums, **summary}
        if directory:
            write_artifacts(directory, {planner: export_planner_model(planner)})
        if checked:
            runner.remove_journals()
    if checked and not quiet:
        print(format_report(training, summary, perf_counter() - start_time))
    return planner


def _choose_config(robot: Robot, epsilon: float, resolution: float) -> PlannerConfig:
    diagonal = robot.compute_diagonal()
    if diagonal > MAX_DIAGONAL_STEPS * resolution:
        limit = f"at least {diagonal / MAX_DIAGONAL_STEPS:.3g}, or 1/{MAX_DIAGONAL_STEPS:,} of the limits' diagonal"
        raise ProblemError(f"resolution={resolution:g} must be {limit}")
    risk_weight = REFERENCE_RISK_WEIGHT * (epsilon / resolution / REFERENCE_PRICE) ** 0.5
    return PlannerConfig(epsilon, resolution, min(max(risk_weight, MIN_RISK_WEIGHT), MAX_RISK_WEIGHT), MAX_ATTEMPTS)


def _has_scene_changed(problem: MotionProblem, rollout: Rollout) -> bool:
    """Return whether the checker contradicts `rollout`. Its scene may be in a simulator, where no digest can reach."""
    with suppress(Exception):  # a checker may run only on the workers
        for is_colliding in (True, False):
            samples = rollout.configurations[rollout.is_colliding == is_colliding][-RECHECK_COUNT:].tolist()
            if any(bool(problem.is_valid(tuple(sample))) == is_colliding for sample in samples):
                return True
    return False


class _JobRunner:
    """Runs each round with its own journal in `directory`, and keeps the errors of the problems that failed."""

    def __init__(self, directory: Path, options: dict[str, Any]) -> None:
        self._directory, self._options, self._round_numbers = directory, options, count(1)
        self._errors: dict[int, str] = {}
        # A task that failed may succeed on resuming, which changes the later rounds, so this names their journals.
        self._history = sha256()

    def run_job(self, job: RolloutJob) -> list[Rollout]:
        number, indices = next(self._round_numbers), range(len(job.tasks))
        path = self._directory / f"round-{number}-{self._history.hexdigest()[:8]}"
        journal = Journal(path, "rollout", [task[1:] for task in job.tasks])
        resumed = set() if self._options["reuse"] else journal.list_finished()
        errors = run_tasks(job, indices, journal, description=f"training, round {number}", **self._options)
        self._errors |= {job.tasks[index][1]: message for index, message in errors.items()}
        dimension, finished = len(job.problems[0].start), sorted(journal.list_finished())
        self._history.update(repr(finished).encode())
        rollouts = [Rollout.from_record(journal.read_record(index), dimension) for index in finished]
        self._validate_scenes(job, [rollout for rollout in rollouts if rollout.task_index in resumed])
        return rollouts

    def _validate_scenes(self, job: RolloutJob, rollouts: Sequence[Rollout]) -> None:
        for rollout in rollouts:
            if _has_scene_changed(problem := job.problems[rollout.problem_index], rollout):
                cause = f"{problem.name}'s is_valid contradicts the checks in {self._directory}"
                raise ProblemError(f"{cause}. To start again, remove that directory; to keep them, set reuse=True")

    def remove_journals(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)

    def report_skipped(self, rollouts: Sequence[Rollout], problems: Sequence[MotionProblem]) -> None:
        """Warn of the problems that were never solved, or raise `ProblemError` if that is all of them."""
        causes = dict.fromkeys(range(len(problems)), "not run") | self._errors
        causes |= {rollout.problem_index: rollout.status for rollout in rollouts}
        for rollout in rollouts:
            if rollout.path is not None:
                causes.pop(rollout.problem_index, None)
        examples = {cause: problems[index].name for index, cause in reversed(causes.items())}
        counts = Counter(causes.values()).most_common(3)
        text = "; ".join(f"{count} with {cause}, such as {examples[cause]}" for cause, count in counts)
        if len(causes) == len(problems):
            self.remove_journals()
            raise ProblemError(f"no training problem was solved: {text}")
        if causes:
            warnings.warn(f"skipped {len(causes)} of {len(problems)} training problems: {text}", stacklevel=3)
