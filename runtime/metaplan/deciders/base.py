from ..state.events import DecisionEvent


class Decider:
    """Maps the state of one episode to a decision."""

    def make_decision(self) -> DecisionEvent:
        """Return a request or a stop. The caller may change a new one until it is recorded."""
        raise NotImplementedError

    def predict_requests(self, count: int) -> list[int]:
        """Return about `count` indices that are likely to be requested after the current request."""
        raise NotImplementedError
