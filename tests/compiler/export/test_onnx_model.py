import json
import shutil
import subprocess
from math import inf

import numpy as np
import onnx
import onnxruntime
import pytest
from support import POLICIES, ROOT, generate_problem, list_seeds, load_shipped_policy, load_shipped_problem

import metaplan
from metaplan.model.tree import EXECUTE, FALLBACK, GIVE_UP
from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.export.cost_predictor import collect_predictor_data, encode_states, fit_predictor
from metaplan_compiler.export.onnx_model import list_state_features


def generate_regions(tree):
    """Yield feature intervals for every node and leaf, with bounds at the thresholds, just above, and at infinity."""
    stack = [(tree.root, {})]
    while stack:
        code, state = stack.pop()
        yield state
        if code >= 0:
            feature, threshold = tree.feature_index[code], tree.threshold[code]
            low, high = state.get(feature, (-inf, inf))
            if feature not in state:
                yield state | {feature: (inf, inf)}
            stack.append((tree.left[code], state | {feature: (low, min(high, threshold))}))
            stack.append((tree.right[code], state | {feature: (max(low, np.nextafter(threshold, inf)), high)}))


def compute_expected_action(policy, state):
    tree, code = policy.tree, policy.tree.root
    while code >= 0 and tree.feature_index[code] in state:
        code = (tree.left if state[tree.feature_index[code]] <= tree.threshold[code] else tree.right)[code]
    if code < 0:
        return EXECUTE if code == GIVE_UP else code
    subproblem = policy.feature_layout.get_subproblem(tree.feature_index[code])
    return FALLBACK if subproblem is None else subproblem


def check_agreement(path):
    policy, session = metaplan.load(path.with_suffix(".msgpack")), onnxruntime.InferenceSession(path)
    onnx.checker.check_model(path)
    assert metaplan.load(path).to_bytes() == policy.to_bytes()
    columns = {feature: index for index, feature in enumerate(list_state_features(policy))}
    regions = generate_regions(policy.tree)
    states = [{feature: low if low > -inf else high for feature, (low, high) in region.items()} for region in regions]
    for start in range(0, len(states), 5000):
        batch = states[start : start + 5000]
        rows = np.full((len(batch), len(columns)), np.nan)
        for row, state in zip(rows, batch):
            row[[columns[feature] for feature in state]] = list(state.values())
        expected = [compute_expected_action(policy, state) for state in batch]
        assert session.run(["action"], {"state": rows})[0].tolist() == expected


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("path", sorted(POLICIES.glob("*/*.onnx")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_onnxruntime_agrees_at_every_state_of_a_shipped_policy(path):
    check_agreement(path)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("seed", list_seeds(5, 12))
def test_onnxruntime_agrees_at_every_state_of_a_generated_policy(seed, tmp_path):
    problem, _ = generate_problem(seed + 100, sampled=seed % 4 > 0, timed=seed % 2 == 1)
    compile_policy(problem, 0.1, ("dtmp", "exact", "lookahead")[seed % 3], output=tmp_path)
    check_agreement(tmp_path / "eps-0.1.onnx")


def test_plan_cost_prediction_matches_scikit_learn():
    data = collect_predictor_data(load_shipped_policy("arcs4", 0.1), load_shipped_problem("arcs4"))
    nan = np.nan
    states = np.array([[nan, nan, nan, nan], [0, nan, 0, nan], [2, 2, 2, 2], [inf, nan, nan, nan]])
    session = onnxruntime.InferenceSession(POLICIES / "arcs4/eps-0.1.onnx")
    (predictions,) = session.run(["expected_plan_cost"], {"state": states})
    expected = fit_predictor(data).predict(encode_states(states[:, data.feature_indices]))
    assert predictions == pytest.approx(expected, abs=1e-5)
    assert predictions[:3] == pytest.approx([1.25, 0, 4], abs=0.15)


@pytest.fixture(scope="module")
def run_node_host(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("needs Node.js")
    directory = shutil.copytree(ROOT / "examples" / "node", tmp_path_factory.mktemp("node"), dirs_exist_ok=True)
    install_command = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install_command, cwd=directory, check=True)

    def run_node_host(model_path, *lists):
        command = ["node", "host.js", model_path, *map(json.dumps, lists)]
        return json.loads(subprocess.check_output(command, cwd=directory, timeout=60))

    return run_node_host


@pytest.mark.slow
def test_node_host_passes_context(run_node_host, tmp_path):
    context = np.random.default_rng(0).random((40, 1))
    worlds = {"cost": np.where(context > 0.5, [1.0, 9.0], [9.0, 1.0]), "context": context}
    compile_policy(Problem(subproblems=["a", "b"], master="choice", context=1, worlds=worlds), 1, output=tmp_path)
    assert run_node_host(tmp_path / "eps-1.onnx", [1, 9], [0.9])["solved"] == [0]
    assert run_node_host(tmp_path / "eps-1.onnx", [9, 1], [0.1])["solved"] == [1]


def test_node_host_matches_the_runtime(run_node_host):
    costs, policy = [4, 2, None, 3, 1, 6, None], load_shipped_policy("bridge", 0.25)
    result = run_node_host(POLICIES / "bridge" / "eps-0.25.onnx", costs)
    episode = policy.start()
    metaplan.run(episode, lambda name: costs[policy.subproblems.index(name)] or inf)
    assert [policy.subproblems[index] for index in result["solved"]] == list(episode.outcomes)
    assert result["action"] == EXECUTE
