"""Collision detection with Pinocchio and coal: bounding boxes, then convex hulls, then the meshes themselves.

The first two phases run in C++, and decide most checks. Pinocchio's manager has the robot and a list of pairs. It
takes time and memory for each pair, so the obstacles that no link may touch are in a static manager of coal's instead.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import coal
import pinocchio

from .collision.checker import Margins, Pair
from .collision.geometry import Floats, Indices
from .pinocchio_geometry import Part

MAX_LISTED_PARTS = 100  # up to which testing every bounding box is faster than an AABB tree
# It is added to each margin. Without EPA, coal reports any distance under GJK's tolerance of 1e-6 for deep overlaps.
GJK_SLACK = 2e-6


def _choose_manager(part_count: int) -> str:
    return "NaiveCollisionManager" if part_count <= MAX_LISTED_PARTS else "DynamicAABBTreeCollisionManager"


def _configure_request(request: Any, margin: float) -> None:
    request.enable_contact, request.security_margin = False, margin + GJK_SLACK
    request.distance_upper_bound = margin + 2 * GJK_SLACK  # at which GJK stops early


class PinocchioDetector:
    """Finds the pairs in `margins` that collide. `joint_order` sorts joint positions for `model`.

    `parts` are those of the robot and what it holds. Their margin from `obstacles` is `padding`.
    """

    def __init__(
        self,
        model: Any,
        joint_order: Indices,
        parts: Sequence[Part],
        obstacles: Sequence[Part],
        margins: Margins,
        padding: float,
    ) -> None:
        self._model, self._data, self._joint_order, self._margins = model, model.createData(), joint_order, margins
        names = {part.name for part in parts}
        exempt = {part.name for part in obstacles if any((name, part.name) not in margins for name in names)}
        exempt |= {part.name for part in obstacles if isinstance(part.exact, coal.OcTree)}  # it has no `id`
        self._paired = [*parts, *(part for part in obstacles if part.name in exempt)]
        self._static = [part for part in obstacles if part.name not in exempt]
        self._create_paired_manager()
        self._create_static_manager(len(parts), padding)
        self._parts, self._poses = [*self._paired, *self._static], self._geometry_data.oMg
        indices = [*range(len(parts)), *range(len(self._paired), len(self._parts))]
        self._indices = {self._parts[index].proxy.id(): index for index in indices}
        self._request, self._result = coal.CollisionRequest(), coal.CollisionResult()

    def _create_paired_manager(self) -> None:
        self._geometry_model, indices = pinocchio.GeometryModel(), dict[str, list[int]]()
        for index, part in enumerate(self._paired):
            indices.setdefault(part.name, []).append(index)
            item = pinocchio.GeometryObject(str(index), part.joint_index, part.placement, part.proxy)
            self._geometry_model.addGeometryObject(item)
        self._pairs = [pair for names in self._margins for pair in product(*(indices.get(name, ()) for name in names))]
        for pair in self._pairs:
            self._geometry_model.addCollisionPair(pinocchio.CollisionPair(*pair))
        self._geometry_data = self._geometry_model.createData()
        for index, (first, second) in enumerate(self._pairs):
            margin = self._margins[self._paired[first].name, self._paired[second].name]
            _configure_request(self._geometry_data.collisionRequests[index], margin)
        manager_type = getattr(pinocchio, f"BroadPhaseManager_{_choose_manager(len(self._paired))}")
        self._manager = manager_type(self._model, self._geometry_model, self._geometry_data)
        self._paired_callback = pinocchio.CollisionCallBackDefault(self._geometry_model, self._geometry_data, True)
        self._paired_collector = pinocchio.CollisionCallBackCollect(self._geometry_model, self._geometry_data)

    def _create_static_manager(self, robot_part_count: int, padding: float) -> None:
        manager_type = getattr(coal, _choose_manager(len(self._static)))
        self._static_manager, self._robot_manager = manager_type(), manager_type()
        # Pinocchio's manager moves these, and updates their bounding boxes.
        self._robot_objects = [self._manager.getCollisionObjects()[index] for index in range(robot_part_count)]
        for item in self._robot_objects:
            self._robot_manager.registerObject(item)
        self._static_objects = [coal.CollisionObject(part.proxy, part.placement) for part in self._static]
        for item in self._static_objects:
            item.getAABB().expand(padding + GJK_SLACK)
            self._static_manager.registerObject(item)
        self._static_manager.setup()
        self._static_callback = coal.CollisionCallBackDefault()
        self._static_callback.data.request.num_max_contacts = max(1, robot_part_count * len(self._static))
        _configure_request(self._static_callback.data.request, padding)
        self._contacts = self._static_callback.data.result

    def iterate_collisions(self, positions: Floats) -> Iterator[Pair]:
        """Yield the names of each pair that collides at the joints' `positions`."""
        coordinates = positions[self._joint_order]
        if pinocchio.computeCollisions(self._model, self._data, self._manager, self._paired_callback, coordinates):
            pinocchio.computeCollisions(self._manager, self._paired_collector)
            for index in self._paired_collector.pair_indexes:
                is_near = pinocchio.computeCollision(self._geometry_model, self._geometry_data, index)
                if is_near and (pair := self._confirm_collision(*self._pairs[index])):
                    yield pair
        self._robot_manager.update()
        self._static_manager.collide(self._robot_manager, self._static_callback)
        for index in range(self._contacts.numContacts()):
            contact = self._contacts.getContact(index)
            if pair := self._confirm_collision(
                *sorted([self._indices[contact.o1.id()], self._indices[contact.o2.id()]])
            ):
                yield pair

    def _confirm_collision(self, first_index: int, second_index: int) -> Pair | None:
        """Return the names of two parts whose proxies collide, or None if their exact shapes do not."""
        first, second = self._parts[first_index], self._parts[second_index]
        pair = first.name, second.name
        if first.exact is first.proxy and second.exact is second.proxy:
            return pair
        first_pose = self._poses[first_index]
        second_pose = self._poses[second_index] if second.joint_index else second.placement
        _configure_request(self._request, self._margins[pair])
        self._result.clear()
        is_colliding = (
            coal.collide(first.exact, first_pose, second.exact, second_pose, self._request, self._result)
            or first.solid.contains_solid(second.solid, first_pose.actInv(second_pose).homogeneous)
            or second.solid.contains_solid(first.solid, second_pose.actInv(first_pose).homogeneous)
        )
        return pair if is_colliding else None
