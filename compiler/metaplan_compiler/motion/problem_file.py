"""A motion planner's problem file: a robot, and MoveIt's scene files or a generator function."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from metaplan import MotionPlanner
from metaplan.compiler_api import MIN_RESOLUTION, Pose

from ..parallel.task import format_error
from ..readers.problem_config import read_problem_table
from ..readers.schema import Function, Items, Name, Names, Schema, in_range, locate_errors, validate
from ..utils.errors import ProblemError
from ..utils.progress import create_progress_bar
from .pipeline import compile_planner
from .problems import MAX_PROBLEMS
from .robots import build_robot
from .scene_files import list_scene_files

if TYPE_CHECKING:
    from metaplan.integrations.pinocchio import PinocchioRobot

TRAINING_COUNT, TEST_COUNT = 400, 100  # of a generator's problems, by default
FIRST_TEST_SEED = 1_000_000  # training's seeds begin at 0

Count = Annotated[int, in_range(1, MAX_PROBLEMS, is_integer=True)]
DIAGNOSIS_KEY = "diagnose the goal"  # of a function that says why a pose has no valid configuration

Problem = dict[str, Any]


class _MotionConfig(Schema):
    urdf: Path
    srdf: Path | None = None
    tip: Name | None = None
    joints: Names | None = None
    package_directories: Annotated[
        Items[Path], BeforeValidator(lambda value: [value] if isinstance(value, str | Path) else value)
    ] = ()
    padding: Annotated[float, in_range(0, 1e6)] = 0.0
    resolution: Annotated[float, in_range(MIN_RESOLUTION, 1e6)] = 0.05
    scenes: Path | None = None
    generator: Function | None = None
    count: Count | None = None


class _TestOptions(Schema):
    count: Count | None = None


class PlannerProblem:
    """Takes the keys of a problem file's `[motion]` table; docs/motion.md describes them.

    Paths are relative to `directory`. Raise `ProblemError` if a key or the URDF is invalid.
    """

    def __init__(self, name: str = "motion", *, directory: str | Path = ".", **keys: Any) -> None:
        self.name, self._directory = name, Path(directory)
        self._config = config = validate(_MotionConfig, keys, "motion", self._directory)
        if (config.scenes is None) == (config.generator is None):
            raise ProblemError("motion: give either 'scenes' or 'generator'")
        self._urdf = self._directory / config.urdf
        self._model = build_robot(self._urdf, config.tip, config.joints)
        self._package_directories = [self._directory / path for path in config.package_directories]

    @cached_property
    def robot(self) -> "PinocchioRobot":
        """The robot that makes each scene's checker. It needs the `pinocchio` extra."""
        from metaplan.integrations.pinocchio import PinocchioRobot

        config = self._config
        srdf = config.srdf and self._directory / config.srdf
        options: dict[str, Any] = {"package_directories": self._package_directories, "padding": config.padding}
        with locate_errors():
            return PinocchioRobot(self._urdf, srdf, joints=config.joints, tip=config.tip, **options)

    @cached_property
    def training_problems(self) -> list[Problem]:
        """The training problems, as dicts for `compile_planner`."""
        if self._config.scenes is None:
            return self._generate_problems(0, self._config.count or TRAINING_COUNT)
        return self._read_problems(list_scene_files(self._directory / self._config.scenes)[: self._config.count])

    def compile_planner(self, epsilon: float = 0.001, **options: Any) -> MotionPlanner:
        """Return a planner for `epsilon`. `options` are those of `compile_planner`, such as `output` and `workers`."""
        config = self._config
        options |= {"tip": config.tip, "joints": config.joints}
        return compile_planner(self._urdf, self.training_problems, epsilon, config.resolution, **options)

    def read_test_problems(
        self, planner: MotionPlanner, scenes: str | Path | None = None, count: int | None = None
    ) -> list[Problem]:
        """Return up to `count` held-out problems for `evaluate_planner`.

        They are those in the directory `scenes`; or else the generator's for other seeds, by default 100; or else the
        scene files after the training ones. Raise `ProblemError` if there are none, or if `planner` has other joints.
        """
        config, model, count = self._config, self._model, validate(_TestOptions, {"count": count}).count
        if any(getattr(planner.robot, key) != getattr(model, key) for key in ("joint_names", "lower", "upper")):
            names = ", ".join(model.joint_names)
            raise ProblemError(f"the planner's joints or limits differ from the problem's: {names} of {self._urdf}")
        if scenes is not None:
            return self._read_problems(list_scene_files(Path(scenes))[:count])
        if config.scenes is None:
            return self._generate_problems(FIRST_TEST_SEED, count or TEST_COUNT)
        files = list_scene_files(directory := self._directory / config.scenes)
        if not (files := files[config.count or len(files) :]):
            remedy = "pass another directory with --worlds, or train on fewer with the key 'count'"
            raise ProblemError(f"every problem in {directory} is a training problem; {remedy}")
        return self._read_problems(files[:count])

    def _read_problems(self, files: list[tuple[Path, Path]]) -> list[Problem]:
        from metaplan.integrations.moveit import UnreachableGoalError, read_problem

        def read_files(scene_path: Path, request_path: Path) -> Problem:
            with locate_errors():
                try:
                    problem = read_problem(scene_path, request_path, self.robot, self._package_directories)
                except UnreachableGoalError as error:
                    problem = {DIAGNOSIS_KEY: error.__str__}
            return problem | {"name": request_path.name}

        return _remove_unreachable((read_files(*paths) for paths in files), len(files))

    def _generate_problems(self, first_seed: int, count: int) -> list[Problem]:
        items = islice(self._call_generator(first_seed, count), count)
        return _remove_unreachable((self._create_problem(*item) for item in items), count)

    def _call_generator(self, first_seed: int, count: int) -> Iterator[tuple[str, Any]]:
        """Yield a name and a problem: each that the function yields for `first_seed`, or returns for each seed."""
        generator, name = self._config.generator, f"seed {first_seed}"
        assert generator is not None
        try:
            if isinstance(result := generator(first_seed), Iterable) and not isinstance(result, Mapping):
                yield from ((f"{name}, problem {index}", problem) for index, problem in enumerate(result))
                return
            yield name, result
            for seed in range(first_seed + 1, first_seed + count):
                yield (name := f"seed {seed}"), generator(seed)
        except Exception as error:
            raise ProblemError(f"the generator failed with {name}: {format_error(error)}") from error

    def _create_problem(self, name: str, values: Any) -> Problem:
        """Return the generator's `values` with a checker for a `scene`, and configurations for a goal pose."""
        with locate_errors(name):
            if not isinstance(values, Mapping) or "goal" not in values or ("scene" in values) == ("is_valid" in values):
                expected = "a dict with start, goal, and either scene or is_valid"
                raise ProblemError(f"the generator must give {expected}, not {values!r:.80}")
            problem = {"name": name, **values}
            if "scene" in problem:
                problem["is_valid"] = checker = self.robot.create_checker(problem.pop("scene"))
                poses = problem["goal"] if isinstance(problem["goal"], list | tuple) else [problem["goal"]]
                if poses and all(isinstance(pose, Pose) for pose in poses):
                    goals = [goal for pose in poses for goal in checker.solve_goals(pose, start=problem.get("start"))]
                    diagnose = partial(checker.diagnose_goal, poses[0])
                    problem |= {"goal": goals} if goals else {DIAGNOSIS_KEY: diagnose}
            return problem


def _remove_unreachable(problems: Iterable[Problem], count: int) -> list[Problem]:
    """Return those of `problems`, of which there are up to `count`, with no `DIAGNOSIS_KEY`. Warn of the rest."""
    problems = list(create_progress_bar("reading problems", problems, count))
    if not problems:
        raise ProblemError("the generator yielded no problem")
    if unreachable := [problem for problem in problems if DIAGNOSIS_KEY in problem]:
        cause = f"{len(unreachable):,} of {len(problems):,} problems have a goal pose with no valid configuration"
        example = f"such as {unreachable[0]['name']}: {unreachable[0][DIAGNOSIS_KEY]()}"
        if len(unreachable) == len(problems):
            raise ProblemError(f"{cause}, {example}")
        warnings.warn(f"{cause}, and are skipped, {example}", stacklevel=4)
    return [problem for problem in problems if DIAGNOSIS_KEY not in problem]


def load_planner_problem(path: str | Path) -> PlannerProblem:
    """Read the motion planner's problem file at `path`. Raise `ProblemError` if it is invalid."""
    name, keys = read_problem_table(path := Path(path), "motion", _MotionConfig)
    with locate_errors(path):
        return PlannerProblem(name, directory=path.parent, **keys)
