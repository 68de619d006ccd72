"""The order in which a simulated host makes the offers that respond to outcomes, as in column generation."""

from collections.abc import Container, Sequence

from ..problem.query_instances import Offer


class OfferSchedule:
    """Makes each of `offers` once its `offered_after` is solved, and the offers that it refers to have been made.

    Attributes:
        indices: By name, the index of each of the sub-problems `names`, followed by that of each of `offers`.
        pending: The offers that have not been made, by index.
    """

    def __init__(self, names: Sequence[str], offers: Sequence[Offer]) -> None:
        self.indices = {name: index for index, name in enumerate([*names, *(offer.name for offer in offers)])}
        self.pending = dict(enumerate(offers, len(names)))

    def take_due_offers(self, solved: Container[int]) -> list[Offer]:
        """Remove from `pending`, and return in order, the offers that the `solved` indices trigger."""
        due = []
        for index, offer in list(self.pending.items()):
            if offer.offered_after is not None and self.indices[offer.offered_after] not in solved:
                continue
            references = {*offer.requires, *(name for plan in offer.plans or () for name in plan)} - {offer.name}
            if not any(self.indices[name] in self.pending for name in references):
                due.append(self.pending.pop(index))
        return due

    def get_next_trigger(self) -> int | None:
        """Return the index whose outcome the first of `pending` waits for, or None. Call `take_due_offers` first."""
        offer = next(iter(self.pending.values()), None)
        return None if offer is None or offer.offered_after is None else self.indices[offer.offered_after]


def create_schedule(names: Sequence[str], offers: Sequence[Offer]) -> OfferSchedule | None:
    """Return the schedule of `offers`, or None if all are made at the start."""
    return OfferSchedule(names, offers) if any(offer.offered_after for offer in offers) else None
