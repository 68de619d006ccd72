from ..arrays import copy_into, make_doubles, make_ints


class Heap:
    """A binary min-heap of at most `capacity` integers, ordered by (key, item)."""

    def __init__(self, capacity: int) -> None:
        self.keys = make_doubles(capacity, 0.0)
        self.items = make_ints(capacity, 0)
        self.size = 0

    def push(self, key: float, item: int) -> None:
        """Insert `item` with the priority `key`."""
        self.size += 1
        self._sift_up(self.size - 1, key, item)

    def reserve_item(self) -> None:
        """Double the capacity if the heap is full."""
        if self.size == len(self.items):
            self.keys = copy_into(self.keys, make_doubles(2 * self.size + 1, 0.0))
            self.items = copy_into(self.items, make_ints(2 * self.size + 1, 0))

    def _sift_up(self, index: int, key: float, item: int) -> None:
        while index > 0:
            parent = (index - 1) >> 1
            parent_key = self.keys[parent]
            if parent_key < key or (parent_key == key and self.items[parent] <= item):
                break
            self.keys[index] = parent_key
            self.items[index] = self.items[parent]
            index = parent
        self.keys[index] = key
        self.items[index] = item

    def pop(self) -> int:
        """Remove and return the minimum item, by bottom-up deletion, which avoids branch mispredictions."""
        min_item = self.items[0]
        size = self.size = self.size - 1
        index = 0
        child = 1
        while child < size:
            left_key, right_key = self.keys[child], self.keys[child + 1]
            child += right_key < left_key if right_key != left_key else self.items[child + 1] < self.items[child]
            self.keys[index] = self.keys[child]
            self.items[index] = self.items[child]
            index = child
            child = 2 * index + 1
        if index < size:
            self._sift_up(index, self.keys[size], self.items[size])
        return min_item
