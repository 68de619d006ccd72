"""File permissions that a copy of a policy inherits from the policy's file."""

import os
from stat import S_IRGRP, S_IROTH, S_ISGID
from typing import NamedTuple


class FileAccess(NamedTuple):
    """The permission bits and the group of a file."""

    mode: int
    group_id: int

    @staticmethod
    def from_status(status: os.stat_result) -> "FileAccess":
        """Return the access of the file that `status` describes."""
        return FileAccess(status.st_mode & 0o777, status.st_gid)

    def is_within(self, other: "FileAccess") -> bool:
        """Return whether every group that can read this file can also read `other`."""
        if other.mode & S_IROTH:
            return True
        is_group_allowed = other.mode & S_IRGRP and self.group_id == other.group_id
        return not self.mode & S_IROTH and (not self.mode & S_IRGRP or bool(is_group_allowed))

    def get_derived_mode(self, directory: str) -> int:
        """Return the widest mode for a new file in `directory` that is no more readable than this file."""
        if self.mode & S_IROTH:
            return 0o666
        status = os.stat(directory)
        group_id = status.st_gid if status.st_mode & S_ISGID else os.getegid()
        return 0o660 if FileAccess(0o660, group_id).is_within(self) else 0o600
