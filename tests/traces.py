"""Decision traces of every shipped and frozen policy, recorded through the public interface.

Run this file to record them again, after an intended change to decisions or to the shipped policies.
"""

import json
import random
import zlib
from math import inf
from pathlib import Path

import metaplan

ROOT = Path(__file__).resolve().parent.parent
TRACES_PATH = ROOT / "tests" / "assets" / "traces.json"
POLICY_PATHS = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("policies/*/*.msgpack", "tests/assets/v[12]/*.msgpack")
    for path in sorted(ROOT.glob(pattern))
    if "controller" not in path.name
]
SCENARIOS = ("plain", "parallel", "deadline", "mutations", "offers", "driving")
MAX_STEPS = 40
MAX_PACKING_STEPS = 5  # the interpreted packing master is slow
SEED_COUNT = 2


def add_offers(episode, rng, policy):
    nodes = sorted({node for ends in policy.arcs.values() for node in ends})
    keyword_generators = [
        lambda: {"ends": rng.sample([*nodes[:6], "S", "A", "G"], 2)},
        lambda: {"uses": ["van", *rng.sample(["c0", "c1", "c2", "c3", "c4"], 2)], "cost": -rng.uniform(5, 12)},
        dict,
    ]
    for generate_keywords in keyword_generators:
        try:
            for number in range(8):
                keywords = {"cost": rng.uniform(0, 2), "chance": rng.choice([None, 0.6]), **generate_keywords()}
                requires = [f"offer{number - 1}"] * (number == 5)
                episode.offer(f"offer{number}", features={"load": rng.random()}, requires=requires, **keywords)
            return
        except metaplan.UsageError:  # the keyword is for another kind of master
            pass


def run_scenario(policy, scenario, seed):
    """Yield what the episode returns at each step."""
    rng, now = random.Random(seed), 0.0
    keywords = {"deadline": 12.0, "clock": lambda: now, "seconds_per_effort": 1.0} if scenario == "deadline" else {}
    if policy.structure.context:
        keywords["context"] = [rng.random() for _ in policy.structure.context]
    episode = policy.start(**{"clock": lambda: now} | keywords)
    if policy.structure.name == "doors":  # it has no default query
        episode.query("dock", "hall")
        episode.offer("join", 0.5, ends=("dock", "a"), features={"load": 0.3})
    if scenario == "offers":
        add_offers(episode, rng, policy)
    for _ in range(MAX_PACKING_STEPS if policy.objective.maximise else MAX_STEPS):
        if scenario == "driving":
            yield episode.advance()
        yield (names := episode.ask_many(3 if scenario == "parallel" else 1))
        if not names:
            break
        name, variate, now = names[-1], rng.random(), now + 1.0
        if (budget := episode.budget_for(name)) < inf and variate < 0.5:
            yield f"{budget:.6g}"
            episode.pause(name, budget)
        elif scenario == "mutations" and variate < 0.3:
            (episode.fail if variate < 0.15 else episode.forget)(
                rng.choice([name, *episode.outcomes][: 1 if variate < 0.15 else None])
            )
        else:
            cost = rng.choice([inf, 0.0, 0.1, 0.1, 2.0])
            episode.tell(name, -cost if policy.objective.maximise and cost < inf else cost, effort=1.0)
    yield [decision.format_action() for decision in episode.explain()], repr(episode.plan())


def record_trace(path):
    """Return each scenario's step count and a checksum of its steps."""
    policy, trace = metaplan.load(ROOT / path), {}
    for scenario in SCENARIOS:
        steps = []
        for seed in range(SEED_COUNT):
            try:
                steps.extend(run_scenario(policy, scenario, seed))
            except metaplan.UsageError:
                steps.append("UsageError")
        trace[scenario] = f"{len(steps)} {zlib.crc32(json.dumps(steps).encode()):08x}"
    return trace


if __name__ == "__main__":
    lines = [f"{json.dumps(path)}: {json.dumps(record_trace(path))}" for path in POLICY_PATHS]
    TRACES_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
