"""Shared nearest neighbours from the manual's rules, in plain Python and one process."""

import math
from collections import Counter

RUNGS = [0.1, 0.08, 0.06, 0.05, 0.04, 0.03, 0.025, 0.02, 0.015, 0.012]
RUNGS += [round(each / 10, 4) for each in RUNGS] + [0.001]


def weigh(lists, k):
    """Each point's edges. `lists` has its nearest others, by name."""
    edges = {a: Counter() for a in lists}
    for a, others in lists.items():
        for b in others:
            shared = len({a, *others} & {b, *lists[b]})
            for one, other in ((a, b), (b, a)):
                edges[one][other] += 4096 * shared // (2 * k - shared)
    return edges


def pick(a, edges, volumes, cohesion):
    others = {b: weight for b, weight in edges[a].items() if b != a}
    if not others:
        return a
    ties = {b: weight / math.sqrt(volumes[a] * volumes[b]) for b, weight in others.items()}
    best = min(ties, key=lambda b: (-ties[b], b))
    loose = edges[a][a] < volumes[a] / 2 or max(others.values()) > volumes[a] / 8
    return best if loose or ties[best] >= cohesion else a


def merge(edges, labels, cohesion):
    while True:
        volumes = {a: sum(each.values()) for a, each in edges.items()}
        picks = {a: pick(a, edges, volumes, cohesion) for a in edges}
        if all(a == b for a, b in picks.items()):
            return edges, labels
        into = {a: min(b, picks[b]) if picks[picks[b]] == b else a for a, b in picks.items()}
        merged = {a: Counter() for a in into.values()}
        for a, each in edges.items():
            for b, weight in each.items():
                merged[into[a]][into[b]] += weight
        edges, labels = merged, {point: into[a] for point, a in labels.items()}


def score(edges, groups):
    volumes = {a: sum(each.values()) for a, each in edges.items()}
    by_group = Counter()
    for a, volume in volumes.items():
        by_group[groups[a]] += volume
    if not by_group.total():
        return 0
    squares = [sum(each**2 for each in it.values()) for it in (by_group, volumes)]
    kept = sum(edges[a][a] for a in edges) / by_group.total()
    chance = squares[1] / squares[0]
    return (chance**-0.5 - 1) * max((kept - chance) / (1 - chance), 0) ** 20 if chance < 1 else 0


def tally(edges, labels):
    votes = Counter()
    for b, weight in edges.items():
        votes[labels[b]] += weight
    return votes


def move(a, edges, labels):
    votes = tally(edges, labels)
    if votes[labels[a]] == max(votes.values(), default=0):
        return labels[a]
    return labels[min(edges, key=lambda b: (-votes[labels[b]], b))]


def reference_snn(lists, k, cohesion, groups):
    """Each point's label and strength, and the cohesion. Names settle ties: the lower wins."""
    edges = weigh(lists, k)
    levels = {math.inf: (edges, {a: a for a in edges})}
    for above, rung in zip([math.inf, *RUNGS], RUNGS, strict=False):
        levels[rung] = merge(*levels[above], rung)
    if cohesion == "auto":
        cohesion = max(RUNGS, key=lambda rung: score(levels[rung][0], groups))
    labels = merge(*levels[min(each for each in levels if each >= cohesion)], cohesion)[1]
    for _ in range(3):
        labels = {a: move(a, edges[a], labels) for a in edges}
    strengths = {
        a: tally(each, labels)[labels[a]] / each.total() if each else 1 for a, each in edges.items()
    }
    return labels, strengths, cohesion
