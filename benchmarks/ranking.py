"""How well a score ranks wrong values below right ones. Each array has an item for each value."""

import numpy as np

_RESAMPLES = 1000


def auroc(scores, right):
    """The chance that a right value scores higher than a wrong one. A tie counts half."""
    good, bad = scores[right][:, None], scores[~right][None]
    return (good > bad).mean() + (good == bad).mean() / 2


def auroc_interval(scores, right, cases):
    """A 95% interval, from resampling whole cases, since the values of one case stand or fall together."""
    rng = np.random.default_rng(0)
    groups = [np.flatnonzero(cases == case) for case in np.unique(cases)]
    samples = (
        np.concatenate([groups[at] for at in rng.integers(len(groups), size=len(groups))])
        for _ in range(_RESAMPLES)
    )
    return np.percentile([auroc(scores[sample], right[sample]) for sample in samples], [2.5, 97.5])


def caught_in_lowest_tenth(scores, right):
    """Among equal scores the right values come first, so that no tie flatters the count."""
    lowest = np.lexsort((~right, scores))[: len(scores) // 10]
    return int((~right[lowest]).sum())


def print_ranking(scores, right, cases):
    wrong = int((~right).sum())
    print(f"{len(right)} values in {len(np.unique(cases))} cases, {wrong} wrong")
    low, high = auroc_interval(scores, right, cases)
    print(f"AUROC {auroc(scores, right):.3f} (95%: {low:.2f} to {high:.2f})")
    print(f"The lowest tenth holds {caught_in_lowest_tenth(scores, right)} of the {wrong}")
    for threshold in (0.5, 0.8, 0.9, 0.99):
        below = scores < threshold
        caught, passed = int((below & ~right).sum()), ~below
        print(
            f"Below {threshold}: {below.mean():.1%} of values, with {caught} of the {wrong}. "
            f"Of the rest {(~right[passed]).mean():.1%} are wrong"
        )
