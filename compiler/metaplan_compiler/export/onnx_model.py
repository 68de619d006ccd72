"""ONNX models of policies and controllers; docs/onnx.md describes their inputs and outputs."""

import json
import warnings
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.neural_network import MLPRegressor

from metaplan import Controller, MotionPlanner, Policy
from metaplan.compiler_api import EXECUTE, FALLBACK, GIVE_UP, NO_TREE, PredictionHead, container, numerics

from ..estimators.networks import dequantize_layers
from ..utils.arrays import Floats
from ..utils.sklearn_trees import MAX_MAGNITUDE
from .cost_predictor import UNSOLVED_SENTINEL, PredictorData, fit_predictor

with warnings.catch_warnings(action="ignore"):  # skl2onnx imports deprecated scikit-learn modules
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

# The newest versions that onnxruntime 1.17 and every later release run correctly.
IR_VERSION = 8
OPSETS = {"": 17, "ai.onnx.ml": 3}


def _convert_model(model: Any, feature_count: int, prefix: str, input_name: str) -> onnx.GraphProto:
    """Return the graph of a fitted `model` that reads the tensor `input_name`, with `prefix` on all its own names."""
    converted = convert_sklearn(model, prefix, [("input", FloatTensorType([None, feature_count]))], target_opset=OPSETS)
    graph = onnx.compose.add_prefix_graph(converted.graph, prefix)
    graph.node.insert(0, helper.make_node("Identity", [input_name], [graph.input[0].name]))
    return graph


def _make_constants(**values: Any) -> list[TensorProto]:
    """Return a named constant tensor for each of `values`."""
    return [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()]


def list_state_features(policy: Policy) -> list[int]:
    """Return the runtime's feature index for each column of the `state` input, which omits unused features."""
    layout = policy.feature_layout
    time_features = range(layout.time_offset, layout.effort_offset) if policy.timed else ()
    return [*range(layout.time_offset if policy.uses_estimates else layout.estimate_offset), *time_features]


def _build_tree_node(policy: Policy, input_name: str, columns: dict[int, int]) -> onnx.NodeProto:
    """Encode each split as a `<=` node and a `>` node. NaN fails both, and reaches the leaf that requests a solve."""
    tree = NO_TREE if policy.structure.resumable else policy.tree  # the `action` output cannot express a budget
    nodes: list[tuple[str, int, float, int, int]] = []  # mode, column, threshold, true node ID, false node ID
    actions: list[int] = []

    def add_leaf(action: int) -> int:
        actions.append(action)
        return 2 * len(tree) + len(actions) - 1

    def convert_child(code: int) -> int:
        return 2 * code if code >= 0 else add_leaf(EXECUTE if code == GIVE_UP else code)

    for node, (feature, threshold) in enumerate(zip(tree.feature_index, tree.threshold)):
        subproblem = policy.feature_layout.get_subproblem(feature)
        left_id, right_id = convert_child(tree.left[node]), convert_child(tree.right[node])
        missing_id = add_leaf(FALLBACK if subproblem is None else subproblem)
        nodes.append(("BRANCH_LEQ", columns[feature], threshold, left_id, 2 * node + 1))
        nodes.append(("BRANCH_GT", columns[feature], threshold, right_id, missing_id))
    if not nodes:
        convert_child(tree.root)
    modes, feature_ids, thresholds, true_ids, false_ids = zip(*nodes, *[("LEAF", 0, 0.0, 0, 0)] * len(actions))
    return helper.make_node(
        "TreeEnsembleRegressor",
        [input_name],
        ["action_column"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[0] * len(modes),
        nodes_nodeids=list(range(len(modes))),
        nodes_modes=modes,
        nodes_featureids=feature_ids,
        nodes_values_as_tensor=numpy_helper.from_array(np.array(thresholds, np.float64)),
        nodes_truenodeids=true_ids,
        nodes_falsenodeids=false_ids,
        target_treeids=[0] * len(actions),
        target_nodeids=list(range(len(nodes), len(modes))),
        target_ids=[0] * len(actions),
        target_weights=list(map(float, actions)),
    )


def _build_regressor(layers: Sequence[tuple[Floats, Floats]]) -> Any:
    """Return an `MLPRegressor` whose weights and biases are `layers`."""
    with warnings.catch_warnings(action="ignore"):  # the fit only initializes the model, so it does not converge
        model = MLPRegressor(hidden_layer_sizes=[len(bias) for _, bias in layers[:-1]], max_iter=1, random_state=0)
        model.fit(np.zeros((1, len(layers[0][0]))), np.zeros((1, len(layers[-1][1]))))
    model.coefs_, model.intercepts_ = map(list, zip(*layers))
    return model


def _build_head_graph(
    quantity: str, head: PredictionHead, first_column: int
) -> tuple[list[onnx.NodeProto], list[TensorProto]]:
    """Return the nodes and constants that compute the output `quantity` from the context columns of `state`."""
    columns, output_scale = head.network.columns, max(map(abs, (*head.min_outputs, *head.max_outputs))) or 1.0
    prefix, input_count = f"{quantity}_", len(columns["centre"])
    constants = {
        "columns": first_column + np.arange(input_count),
        "zero": 0.0,
        "near": -numerics.MAX_SCALED_INPUT,
        "far": numerics.MAX_SCALED_INPUT,
        "shape": [-1, len(head.indices)],
        "unit": output_scale,
        "least": head.min_outputs,
        "most": head.max_outputs,
        **{key: columns[key] for key in ("centre", "scale")},
    }

    def make_node(operator: str, *names: str, **attributes: Any) -> onnx.NodeProto:
        *inputs, output = (name if name in ("state", quantity) else prefix + name for name in names)
        return helper.make_node(operator, inputs, [output], **attributes)

    hidden_layer, (output_weights, output_bias) = dequantize_layers(head.network)
    regressor = _build_regressor([hidden_layer, (output_weights / output_scale, output_bias / output_scale)])
    network = _convert_model(regressor, input_count, f"{prefix}net_", f"{prefix}entered")
    nodes = [
        make_node("Gather", "state", "columns", "context", axis=1),
        make_node("Sub", "context", "centre", "centred"),
        make_node("Mul", "centred", "scale", "scaled"),
        make_node("IsNaN", "context", "is_missing"),
        make_node("Where", "is_missing", "zero", "scaled", "present"),
        make_node("Clip", "present", "near", "far", "clipped"),
        make_node("Cast", "clipped", "narrowed", to=TensorProto.FLOAT),
        make_node("Asinh", "narrowed", "entered"),
        *network.node,
        make_node("Reshape", network.output[0].name.removeprefix(prefix), "shape", "rows"),
        make_node("Cast", "rows", "widened", to=TensorProto.DOUBLE),
        make_node("Mul", "widened", "unit", "unheld"),
        make_node("Max", "unheld", "least", "raised"),
        make_node("Min", "raised", "most", quantity),
    ]
    initializers = _make_constants(**{prefix + name: value for name, value in constants.items()})
    return nodes, [*initializers, *network.initializer]


def _declare_tensor(name: str, element_type: int, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type, ["batch", *shape])


def _serialize_model(graph: onnx.GraphProto, artifact: bytes, **name_lists: Sequence[str]) -> bytes:
    """Return a checksummed model, with `artifact` and `name_lists` in its metadata."""
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="metaplan")
    metadata = {f"metaplan.{key}": json.dumps(list(names)) for key, names in name_lists.items()}
    helper.set_model_props(model, metadata | {container.ONNX_KEY: b64encode(artifact).decode()})
    return container.seal_onnx(model.SerializeToString())


def export_policy_model(policy: Policy, data: PredictorData) -> bytes:
    """Return the ONNX model of `policy`, with a plan-cost predictor fitted to `data`."""
    features, layout = list_state_features(policy), policy.feature_layout
    predictor = _convert_model(fit_predictor(data), len(data.feature_indices), "predictor_", "features")
    # onnxruntime's tree operators need one column, and a policy with only offers may have none.
    input_name = "state" if features else "padded"
    nodes = [] if features else [helper.make_node("Pad", ["state", "pads"], [input_name])]
    nodes += [
        _build_tree_node(policy, input_name, {feature: column for column, feature in enumerate(features)}),
        helper.make_node("Reshape", ["action_column", "flat"], ["action_number"]),
        helper.make_node("Cast", ["action_number"], ["action"], to=TensorProto.INT64),
        helper.make_node("Gather", [input_name, "predictor_slots"], ["gathered"], axis=1),
        helper.make_node("Cast", ["gathered"], ["narrowed"], to=TensorProto.FLOAT),
        helper.make_node("IsNaN", ["narrowed"], ["is_unsolved"]),
        helper.make_node("Clip", ["narrowed", "lowest", "highest"], ["clipped"]),
        helper.make_node("Where", ["is_unsolved", "unsolved", "clipped"], ["features"]),
        *predictor.node,
        helper.make_node("Reshape", [predictor.output[0].name, "flat"], ["expected_plan_cost"]),
    ]
    limit, sentinel = np.float32(MAX_MAGNITUDE), np.float32(UNSOLVED_SENTINEL)
    constants = _make_constants(flat=np.array([-1], np.int64), predictor_slots=data.feature_indices)
    constants += [*_make_constants(lowest=-limit, highest=limit, unsolved=sentinel), *predictor.initializer]
    constants += [] if features else _make_constants(pads=np.array([0, 0, 0, 1], np.int64))
    outputs = [_declare_tensor("action", TensorProto.INT64), _declare_tensor("expected_plan_cost", TensorProto.FLOAT)]
    name_lists = {"subproblems": policy.subproblems, "state": tuple(map(layout.get_name, features))}
    for quantity, head in policy.priors.context_model.heads.items() if policy.priors.context_model else ():
        head_nodes, head_constants = _build_head_graph(quantity, head, layout.context_offset)
        nodes, constants = nodes + head_nodes, constants + head_constants
        outputs.append(_declare_tensor(quantity, TensorProto.DOUBLE, len(head.indices)))
        name_lists[quantity] = tuple(policy.subproblems[index] for index in head.indices)
    inputs = [_declare_tensor("state", TensorProto.DOUBLE, len(features))]
    graph = helper.make_graph(nodes, "policy", inputs, outputs, constants)
    return _serialize_model(graph, policy.to_bytes(), **name_lists)


def export_controller_model(controller: Controller, models: Sequence[Any]) -> bytes:
    """Return the ONNX model of `controller`, given the scikit-learn regressor of each action in `models`."""
    width = len(controller.features)
    subgraphs = [_convert_model(model, width, f"action{index}_", "features") for index, model in enumerate(models)]
    nodes = [node for subgraph in subgraphs for node in subgraph.node]
    nodes.append(helper.make_node("Concat", [subgraph.output[0].name for subgraph in subgraphs], ["scores"], axis=1))
    inputs = [_declare_tensor("features", TensorProto.FLOAT, width)]
    outputs = [_declare_tensor("scores", TensorProto.FLOAT, len(models))]
    constants = [tensor for subgraph in subgraphs for tensor in subgraph.initializer]
    graph = helper.make_graph(nodes, "controller", inputs, outputs, constants)
    return _serialize_model(graph, controller.to_bytes(), features=controller.features, actions=controller.actions)


def export_planner_model(planner: MotionPlanner) -> bytes:
    """Return the ONNX model of the collision model of `planner`. If it is untrained, each probability is 0.5."""
    width = planner.robot.create_kinematics().count_inputs()
    stored = planner.experience.layers if planner.experience else [([0.0] * width, [0.0]), ([0.0], [0.0])]
    layers = [(np.reshape(weights, (-1, len(bias))), np.array(bias)) for weights, bias in stored]
    network = _convert_model(_build_regressor(layers), len(layers[0][0]), "network_", "inputs")
    nodes = [*network.node, helper.make_node("Sigmoid", [network.output[0].name], ["collision_probability"])]
    inputs = [_declare_tensor("inputs", TensorProto.FLOAT, len(layers[0][0]))]
    outputs = [_declare_tensor("collision_probability", TensorProto.FLOAT, 1)]
    graph = helper.make_graph(nodes, "motion_planner", inputs, outputs, network.initializer)
    return _serialize_model(graph, planner.to_bytes(), joints=planner.joint_names)
