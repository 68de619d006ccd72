"""Maps an episode's state to a decision: a request or a stop. Each decider may delegate to the next."""
