from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any

from ..arguments import Values, get_index, index_values
from ..beliefs.forest import Forest, flatten_forest, pack_forest, unpack_regression_tree
from ..errors import UsageError
from ..kernels.arrays import to_doubles
from ..serialization import container
from ..serialization.fields import Fields
from ..serialization.provenance import validate_provenance


class Controller:
    """An immutable, thread-safe Q-function that scores each action from the features of a running search."""

    def __init__(
        self,
        name: str,
        features: Sequence[str],
        actions: Sequence[str],
        forests: Sequence[Forest],
        epsilon: float,
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self.features, self.actions = name, tuple(features), tuple(actions)
        self.epsilon, self.provenance = epsilon, provenance or {}
        self._set_forests(forests)
        self._feature_indices = {feature: index for index, feature in enumerate(self.features)}
        self._action_indices = {action: index for index, action in enumerate(self.actions)}

    def _set_forests(self, forests: Iterable[Forest]) -> None:
        self.forests = tuple(forests)
        self._forest_arrays = list(map(flatten_forest, self.forests))

    def __reduce__(self) -> tuple[Any, ...]:
        return Controller, (self.name, self.features, self.actions, self.forests, self.epsilon, self.provenance)

    def __repr__(self) -> str:
        return f"<Controller for {self.name!r} at epsilon {self.epsilon:g}>"

    def is_compatible(self, other: object) -> bool:
        """Return whether `other` is a controller with the same features and actions."""
        return isinstance(other, Controller) and self.features == other.features and self.actions == other.actions

    def scores(self, features: Values) -> dict[str, float]:
        """Return each action's score; higher is better. `features` is a mapping by name, or a full sequence."""
        values = self._to_feature_vector(features)
        return {action: forest.sum_leaf_values(values) for action, forest in zip(self.actions, self._forest_arrays)}

    def choose(self, features: Values) -> str:
        """Return the action with the highest score. Ties go to the earlier action."""
        scores = self.scores(features)
        return max(scores, key=scores.__getitem__)

    def select(self, options: Sequence[tuple[str, Values]]) -> int:
        """Return the index of the (action, features) pair with the highest score."""
        if not options:
            raise UsageError("options must contain at least one (action, features) pair")
        best_index, best_score = 0, -inf
        for index, (action, features) in enumerate(options):
            forest = self._forest_arrays[get_index(action, self._action_indices, "action")]
            score = forest.sum_leaf_values(self._to_feature_vector(features))
            if score > best_score:
                best_index, best_score = index, score
        return best_index

    def _to_feature_vector(self, features: Values) -> Any:
        values = index_values(features, self._feature_indices, "feature", are_headers=True)
        if len(values) < len(self.features):
            missing = [name for name, index in self._feature_indices.items() if index not in values]
            raise UsageError(f"these features are missing or NaN: {', '.join(missing)}")
        return to_doubles(map(values.__getitem__, range(len(values))))

    def to_bytes(self) -> bytes:
        """Return the contents of its `.msgpack` file."""
        names = {"name": self.name, "features": self.features, "actions": self.actions}
        model = {"epsilon": self.epsilon, "forests": list(map(pack_forest, self.forests))}
        return container.encode_artifact({"kind": "controller", **names, **model, "provenance": self.provenance})

    @staticmethod
    def unpack(body: Fields) -> "Controller":
        """Return the controller in an artifact's `body`; raise `ArtifactError` if that is invalid."""
        features, actions = body.get_names("features"), body.get_names("actions")
        forests = body.get_value("forests", list)
        is_complete = len(forests) == len(actions) > 0 and all(type(forest) is list for forest in forests)
        body.require_valid(is_complete, "forests", "must hold one list of trees for each action")
        validate_provenance(body.get_section("provenance"))
        name, epsilon = body.get_value("name", str), body.get_number("epsilon", 0)
        forests = [[unpack_regression_tree(Fields(tree, "forests"), len(features)) for tree in row] for row in forests]
        return Controller(name, features, actions, forests, epsilon, body.get_value("provenance", dict))
