"""Fuzz targets for test_fuzzing.py, and for atheris: `python tests/fuzzing.py artifact|problem|log DIRECTORY`."""

import contextlib
import inspect
import io
import sys
import tempfile
import warnings
import zlib
from functools import cache
from pathlib import Path

import msgpack
import numpy as np

import metaplan
from metaplan.log import read_log
from metaplan.model.priors import Priors
from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.readers.problem_file import load_problem
from metaplan_compiler.search.problem import load_search_problem
from metaplan_compiler.utils import descriptions, formatting

ASSETS = Path(__file__).parent / "assets" / "v1"
PATH_MASTER = '[master]\nkind = "path"\nstart = "S"\ngoal = "G"\ndirected = true\n'
FILES = {
    "p.toml": f'subproblems = "parts.csv"\nworlds = ["wide.csv", "long.csv", "w.npz"]\n'
    f'context = ["k"]\nfailure_cost = 9\n{PATH_MASTER}',
    "parts.csv": "name,from,to,cost,effort,probe\na,S,G,1.5,2,\nb,S,G,,1,\nc,,,,,TRUE\n",
    "wide.csv": "world;a;b;c;k\n1;TRUE;2,5;0;1\n2;FALSE;inf;;0\n",
    "long.csv": "world,name,cost,feasible,effort,valid_until,estimate\n1,a,,yes,1,4,2\n1,k,3,,,,\n",
}
PROBLEMS = (
    'subproblems = [{name = "a", uses = ["x"], outcomes = [1, -inf], probabilities = [0.5, 0.5], '
    "valid_until = [1, 2]}]\n"
    'maximise = true\nfailure_value = 0\nobjective = {kind = "deadline", deadline = 2}\n'
    'master = {kind = "packing", capacities = {x = 2}, required = ["x"]}',
    'subproblems = ["a", "b"]\nworlds = {cost = [[1, 2]]}\nmaster = {kind = "plans", plans = [["a"], ["a", "b"]]}',
    "[search]\nruns = [[[1, 2]], [[1, 2]], [[1, 2]], [[1, 2]], [[1, 2], [2, 1]]]",
)


def build_npz_bytes():
    buffer = io.BytesIO()
    np.savez(buffer, cost=np.ones((1, 3)), context=np.ones((1, 1)))
    return buffer.getvalue()


VALID_FILES = {name: content.encode() for name, content in FILES.items()} | {"w.npz": build_npz_bytes()}


def fuzz_artifact(data, directory):
    """Load `data` as a file, and as a body with a valid checksum, which random mutation would not produce."""
    body = zlib.compress(data, 0)
    versions = [3] if b"\xa7version" in data else [1, 2]
    headers = [{"format": "metaplan", "version": version, "checksum": zlib.crc32(body)} for version in versions]
    for content in (data, *(msgpack.packb(header | {"body": body}) for header in headers)):
        (directory / "a.msgpack").write_bytes(content)
        with contextlib.suppress(metaplan.MetaplanError):
            item = metaplan.load(directory / "a.msgpack")
            descriptions.format_summary(item)
            if isinstance(item, metaplan.Controller):
                item.choose([0.5] * len(item.features))
            else:
                list(formatting.format_rules(item, 4))
                metaplan.DriftMonitor(item)
                run_episodes(item)


def run_episodes(policy):
    """Run one episode of `policy` as compiled, and one with an offer, which makes it use the fallback."""
    master = policy.structure.master
    query = {"start": master.labels[0], "goal": master.labels[-1]} if master.kind == "path" and master.labels else {}
    master_keywords = {"ends": {"ends": (query.get("start"), "new")}, "uses": {"uses": ["new"]}}.get(
        master.offer_keyword, {}
    )
    for has_offer in (False, True):
        episode = policy.start(**query if has_offer or getattr(master, "start", 0) is None else {})
        if has_offer:
            episode.offer("offered", 1.0, requires=policy.subproblems[:1], **master_keywords)
        metaplan.run(episode, lambda name: np.inf if sum(name.encode()) % 3 == 0 else 1.0)


def build_current_artifacts():
    """Return two artifacts in the current format: an any-query path with prerequisites and offers, and a packing."""
    nodes, cost = [{"name": name, "cost": 0} for name in "SAG"], [[0, 0, 0, 1, 1, 3], [0, np.inf, 0, 1, np.inf, 3]] * 20
    arcs = [{"name": a + b, "from": a, "to": b, "requires": [a, b]} for a, b in ("SA", "AG", "SG")]
    offers = [
        {"world": row, "name": "o", "from": "S", "to": "X", "cost": row, "feasible": row < 9} for row in range(40)
    ]
    path = Problem(
        subproblems=nodes + arcs, master={"kind": "path", "directed": False}, worlds={"cost": cost}, offers=offers
    )
    tours = [{"name": a + b, "uses": [a, b]} for a, b in ("wx", "xy", "yw", "yz")]
    packing = Problem(subproblems=tours, master="packing", worlds={"cost": [[-1, -2, -2, -1], [-2, np.inf, -1, -2]]})
    path_policy, packing_policy = (compile_policy(problem, 0.1, "lookahead") for problem in (path, packing))
    priors = path_policy.priors
    config = priors.config._replace(plan_risk_weight=1.0)
    return [
        path_policy.replace(
            priors=Priors(priors.columns, config, priors.world_samples, True, priors.fitted_offer_model)
        ).to_bytes(),
        packing_policy.to_bytes(),
    ]


def fuzz_problem(data, directory):
    """Load a problem in which `data[1:]` replaces the file that `data[0]` selects."""
    if b"function" in data.lower() or b"simulator" in data.lower():  # these name code to import
        return
    for index, (name, content) in enumerate(VALID_FILES.items()):
        (directory / name).write_bytes(data[1:] if data and data[0] % len(VALID_FILES) == index else content)
    for read in (load_problem, load_search_problem):
        with contextlib.suppress(metaplan.MetaplanError):
            read(directory / "p.toml")


def fuzz_log(data, directory):
    (directory / "l.jsonl").write_bytes(data)
    (directory / "l.toml").write_text(
        'subproblems = ["SA", "SB", "AB", "AC", "BC", "BG", "CG"]\n'
        'master = "choice"\nworlds = "l.jsonl"\nfailure_cost = 1'
    )
    with contextlib.suppress(metaplan.MetaplanError), warnings.catch_warnings(action="ignore"):
        read_log(directory / "l.jsonl")
        load_problem(directory / "l.toml")


@cache
def build_seed_corpus(target):
    if target is fuzz_artifact:
        files = [path.read_bytes() for path in sorted(ASSETS.glob("*.msgpack"))] + build_current_artifacts()
        return [zlib.decompress(msgpack.unpackb(file)["body"]) for file in files]
    if target is fuzz_problem:
        return [bytes([index]) + content for index, content in enumerate(VALID_FILES.values())] + [
            b"\0" + p.encode() for p in PROBLEMS
        ]
    return [(ASSETS / "log.jsonl").read_bytes()]


if __name__ == "__main__":
    import atheris

    target, corpus = globals()[f"fuzz_{sys.argv[1]}"], Path(sys.argv[2])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(build_seed_corpus(target)):
        (corpus / f"seed-{number}").write_bytes(seed)
    for module in [module for name, module in sys.modules.items() if name.startswith(("metaplan", "tomllib"))]:
        for item in vars(module).values():
            for member in vars(item).values() if isinstance(item, type) else [item]:
                function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
                if inspect.isfunction(function) and function.__module__ == module.__name__:
                    atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as directory:
        options = [sys.argv[0], str(corpus), "-timeout=10", f"-artifact_prefix={corpus}-", *sys.argv[3:]]
        atheris.Setup(options, lambda data: target(data, Path(directory)))
        atheris.Fuzz()
