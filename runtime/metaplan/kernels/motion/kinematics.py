# cython: boundscheck=False
"""Forward kinematics of a tree of joints, as features of a configuration, and their transposed Jacobian.

The constructor validates every index, and each method the lengths of its arguments, in place of bounds checks.
"""

import math
from typing import Any

from ..arrays import make_doubles

FRAME_SIZE = 12  # the columns x, y, z and origin of a 3 × 4 matrix
ORIGIN = 9  # the offset of the last column


class Kinematics:
    """A workspace for one thread. Joint j moves frame j + 1 about or along its z axis, and frame 0 is the base.

    `joints` has (parent frame, configuration index, is prismatic) for each joint, parents first. `placements` has its
    frame in the parent's at position 0, and its position is `multipliers[j]` × the configuration's value.
    `vectors` has (frame, column, tip frame) for each feature vector. The features are the configuration, those vectors
    in the base frame, and the constant 1.
    """

    def __init__(self, dimension: int, joints: Any, placements: Any, multipliers: Any, vectors: Any) -> None:
        self.dimension, self.joint_count, self.vector_count = dimension, len(multipliers), len(vectors) // 3
        self.feature_count = dimension + 3 * self.vector_count + 1
        self.joints, self.placements, self.multipliers, self.vectors = joints, placements, multipliers, vectors
        is_valid = dimension > 0 and len(joints) == 3 * self.joint_count and len(placements) == 4 * len(joints)
        for joint in range(self.joint_count if is_valid else 0):
            is_valid &= 0 <= self.joints[3 * joint] <= joint and 0 <= self.joints[3 * joint + 1] < dimension
        for index in range(3 * self.vector_count):
            is_valid &= 0 <= self.vectors[index] <= (3 if index % 3 == 1 else self.joint_count)
        if not is_valid:
            raise ValueError("joints, placements or vectors has the wrong length, or an index that is out of range")
        self.frames = make_doubles(FRAME_SIZE * (self.joint_count + 1), 0.0)
        self.frames[0] = self.frames[4] = self.frames[8] = 1.0
        self.wrenches = make_doubles(6 * (self.joint_count + 1), 0.0)
        self.features = make_doubles(self.feature_count, 1.0)

    def update_features(self, points: Any, offset: int) -> None:
        """Set `frames` and `features` for the configuration that starts at `points[offset]`."""
        if offset < 0 or offset + self.dimension > len(points):
            raise IndexError("offset is out of range")
        for joint in range(self.joint_count):
            parent, frame = FRAME_SIZE * self.joints[3 * joint], FRAME_SIZE * (joint + 1)
            position = self.multipliers[joint] * points[offset + self.joints[3 * joint + 1]]
            is_prismatic = self.joints[3 * joint + 2]
            sine, cosine = (0.0, 1.0) if is_prismatic else (math.sin(position), math.cos(position))
            for row in range(3):
                x = self._rotate_column(parent + row, FRAME_SIZE * joint)
                y = self._rotate_column(parent + row, FRAME_SIZE * joint + 3)
                z = self._rotate_column(parent + row, FRAME_SIZE * joint + 6)
                origin = self._rotate_column(parent + row, FRAME_SIZE * joint + ORIGIN)
                origin += self.frames[parent + ORIGIN + row]
                self.frames[frame + row] = cosine * x + sine * y
                self.frames[frame + 3 + row] = cosine * y - sine * x
                self.frames[frame + 6 + row] = z
                self.frames[frame + ORIGIN + row] = origin + position * z if is_prismatic else origin
        for index in range(self.dimension):
            self.features[index] = points[offset + index]
        for vector in range(self.vector_count):
            source = FRAME_SIZE * self.vectors[3 * vector] + 3 * self.vectors[3 * vector + 1]
            for row in range(3):
                self.features[self.dimension + 3 * vector + row] = self.frames[source + row]

    def _rotate_column(self, row: int, column: int) -> float:
        return (
            self.frames[row] * self.placements[column]
            + self.frames[row + 3] * self.placements[column + 1]
            + self.frames[row + 6] * self.placements[column + 2]
        )

    def pull_back_gradient(self, feature_gradient: Any, gradient: Any, offset: int) -> None:
        """Write Jacobianᵀ × `feature_gradient` at `gradient[offset]`, for the last `update_features`.

        Each vector's gradient acts as a force, and a joint's derivative is the torque or force along its axis.
        """
        if offset < 0 or offset + self.dimension > len(gradient) or len(feature_gradient) < self.feature_count:
            raise IndexError("offset is out of range, or feature_gradient is too short")
        for index in range(self.dimension):
            gradient[offset + index] = feature_gradient[index]
        for index in range(6 * (self.joint_count + 1)):
            self.wrenches[index] = 0.0
        for vector in range(self.vector_count):
            wrench, source = 6 * self.vectors[3 * vector], self.dimension + 3 * vector
            for row in range(3):
                first, second = source + (row + 1) % 3, source + (row + 2) % 3
                torque = self.features[first] * feature_gradient[second]
                self.wrenches[wrench + 3 + row] += torque - self.features[second] * feature_gradient[first]
                if self.vectors[3 * vector + 1] == 3:
                    self.wrenches[wrench + row] += feature_gradient[source + row]
        for joint in range(self.joint_count - 1, -1, -1):
            wrench, frame, derivative = 6 * (joint + 1), FRAME_SIZE * (joint + 1), 0.0
            for row in range(3):
                first, second = (row + 1) % 3, (row + 2) % 3
                torque = self.wrenches[wrench + 3 + row]
                torque -= self.frames[frame + ORIGIN + first] * self.wrenches[wrench + second]
                torque += self.frames[frame + ORIGIN + second] * self.wrenches[wrench + first]
                load = self.wrenches[wrench + row] if self.joints[3 * joint + 2] else torque
                derivative += self.frames[frame + 6 + row] * load
            gradient[offset + self.joints[3 * joint + 1]] += self.multipliers[joint] * derivative
            for index in range(6):
                self.wrenches[6 * self.joints[3 * joint] + index] += self.wrenches[wrench + index]

    def compute_features(self, points: Any) -> Any:
        """Return the features of each configuration in the flat array `points`, as a flat array."""
        count = len(points) // self.dimension
        result = make_doubles(count * self.feature_count, 0.0)
        rows = result
        for point in range(count):
            self.update_features(points, point * self.dimension)
            for index in range(self.feature_count):
                rows[point * self.feature_count + index] = self.features[index]
        return result

    def count_inputs(self) -> int:
        """Return the number of rows of `build_input_map`, without the context."""
        return self.feature_count - 1 + 4 * (3 * self.vector_count or self.dimension)

    def build_input_map(self, start: Any, goal: Any, context: Any) -> Any:
        """Return the flat matrix that maps features to the collision model's inputs in one query.

        The inputs are the features but the last; then, for the goal and for the start, each vector in that end's tip
        frame, and its value at that end; then `context`. With no vectors, the configuration stands in for them.
        """
        width, size = self.feature_count, 3 * self.vector_count or self.dimension
        result = make_doubles((self.count_inputs() + len(context)) * width, 0.0)
        matrix = result
        for index in range(width - 1):
            matrix[index * width + index] = 1.0
        for end in range(2):
            self.update_features(start if end else goal, 0)
            for index in range(size):
                row, vector = (width - 1 + 2 * end * size + index) * width, index // 3
                matrix[row + (size + 1) * width - 1] = self.features[width - 1 - size + index]
                if not self.vector_count:
                    matrix[row + index], matrix[row + width - 1] = 1.0, -self.features[index]
                    continue
                tip = FRAME_SIZE * self.vectors[3 * vector + 2]
                for axis in range(3):
                    coefficient = self.frames[tip + 3 * (index % 3) + axis]
                    matrix[row + self.dimension + 3 * vector + axis] = coefficient
                    if self.vectors[3 * vector + 1] == 3:
                        matrix[row + width - 1] -= coefficient * self.frames[tip + ORIGIN + axis]
        for index in range(len(context)):
            matrix[(self.count_inputs() + index + 1) * width - 1] = context[index]
        return result
