"""A dispatcher whose customers change daily: learn from past days, then plan a new one with few loading checks."""

import metaplan
from domains import deliveries
from metaplan_compiler import compile_policy

EPSILON = 1.0  # the cost of one loading check, in units of profit

policy = compile_policy(deliveries.build_problem(range(150)), EPSILON)
for seed in range(1000, 1005):
    day, episode = deliveries.Day.generate(seed), policy.start()
    for route in day.generate_routes():
        episode.offer(**route)
    plan = metaplan.run(episode, day.check_route)
    checked = f"{len(episode.outcomes)} of {len(episode.state.table.offers)} routes checked"
    print(f"{len(day.locations)} customers, {checked}, profit {plan.value:.0f}: {', '.join(plan.subproblems)}")
