"""Masters combine sub-problems into plans."""

from .base import Master
from .host import HostMaster
from .packing import PackingMaster
from .path import PathMaster
from .plans import ChoiceMaster, PlansMaster

__all__ = ["KINDS", "ChoiceMaster", "HostMaster", "Master", "PackingMaster", "PathMaster", "PlansMaster"]

KINDS: dict[str, type[Master]] = {
    master.kind: master for master in (PathMaster, ChoiceMaster, PlansMaster, PackingMaster, HostMaster)
}
