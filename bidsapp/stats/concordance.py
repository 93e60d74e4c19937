"""Harrell's concordance index. This is its one formula: permutation tests and reports both use it.

A pair is comparable if one person had the event while the other was still free of it. It is concordant if the first
has the higher score, and tied scores count half. A competing event ends a follow-up as a last contact does, so the
index is that of the event's own hazard: a score that only foretells death gets 0.5.
"""

import numpy as np

from bidsapp.compiled import compiled_in_order
from bidsapp.stats.survival import events_first, is_event


def pair_counts(
    scores: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    strata: np.ndarray | None = None,
    hazard_ratios: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's part in the comparable pairs, as the earlier and as the later one.

    The arguments are broadcast against each other, so that many labelings are judged in one call.

    Parameters
    ----------
    scores : ndarray of shape (..., n_rows)
        A score is higher for an earlier event.
    outcomes : ndarray of shape (..., n_rows)
        See `survival_outcomes`.
    weights : ndarray of shape (n_rows,)
        A pair weighs the product of its two rows' weights.
    strata : ndarray of int, shape (n_rows,), optional
        If given, only pairs within one stratum count.
    hazard_ratios : ndarray of shape (..., n_rows), optional
        If given, the later row of a pair counts in proportion to its hazard by the confounders, so that those who stay
        free of the event resemble the one who had it. These are overlap weights at each event's time.

    Returns
    -------
    concordant, comparable : ndarray of shape (..., n_rows)
        These are the weights of the row's partners with which it is concordant, and of all its partners.
    """
    ratios = np.ones(len(weights)) if hazard_ratios is None else hazard_ratios
    scores, years, events, ratios = np.broadcast_arrays(scores, events_first(outcomes), is_event(outcomes), ratios)
    concordant = np.zeros(scores.shape)
    comparable = np.zeros(scores.shape)
    strata = np.zeros(len(weights), dtype=int) if strata is None else strata
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        own_scores, own_years, own_events, own_ratios = (
            np.ascontiguousarray(values[..., rows].reshape(-1, len(rows)), dtype=float)
            for values in (scores, years, events, ratios)
        )
        by_score = np.argsort(own_scores, axis=1)
        by_time = np.argsort(own_years, axis=1)
        counts = _count(own_scores, own_years, own_events, own_ratios, weights[rows].astype(float), by_score, by_time)
        concordant[..., rows] = counts[:, 0].reshape(*scores.shape[:-1], -1)
        comparable[..., rows] = counts[:, 1].reshape(*scores.shape[:-1], -1)
    return concordant, comparable


def concordance(
    scores: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    strata: np.ndarray | None = None,
    hazard_ratios: np.ndarray | None = None,
) -> np.ndarray:
    """Return the weighted share of comparable pairs that are concordant (Harrell et al. 1982).

    Parameters
    ----------
    scores, outcomes, weights, strata, hazard_ratios : ndarray
        These are as for `pair_counts`.

    Returns
    -------
    ndarray of shape (...)
        It runs from 0 to 1, and is NaN where there is no pair.
    """
    concordant, comparable = pair_counts(scores, outcomes, weights, strata, hazard_ratios)
    total = comparable @ weights
    return concordant @ weights / np.where(total > 0, total, np.nan)


@compiled_in_order
def _count(
    scores: np.ndarray,
    years: np.ndarray,
    events: np.ndarray,
    ratios: np.ndarray,
    weights: np.ndarray,
    by_score: np.ndarray,
    by_time: np.ndarray,
) -> np.ndarray:
    """Count the concordant and the comparable partners, in an array of the shape (n_labelings, 2, n_rows)."""
    n_labelings, n_rows = scores.shape
    counts = np.zeros((n_labelings, 2, n_rows))
    for labeling in range(n_labelings):
        ranks = _ranks(scores[labeling], by_score[labeling])
        times = years[labeling]
        forwards = by_time[labeling]
        backwards = forwards[::-1].copy()
        as_later = ratios[labeling]
        as_earlier = events[labeling] / _mean_at_risk(times, backwards, as_later, weights)
        _sweep(times, backwards, ranks, as_earlier, as_later, weights, counts[labeling])
        _sweep(times, forwards, n_rows + 1 - ranks, as_later, as_earlier, weights, counts[labeling])
    return counts


@compiled_in_order
def _mean_at_risk(years: np.ndarray, backwards: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each row the mean over itself and those with a longer time."""
    means = np.empty(len(years))
    total = 0.0
    total_weight = 0.0
    n_added = 0
    for row in backwards:
        while years[backwards[n_added]] > years[row]:
            total += weights[backwards[n_added]] * values[backwards[n_added]]
            total_weight += weights[backwards[n_added]]
            n_added += 1
        means[row] = (total + weights[row] * values[row]) / (total_weight + weights[row])
    return means


@compiled_in_order
def _sweep(
    years: np.ndarray,
    order: np.ndarray,
    ranks: np.ndarray,
    own: np.ndarray,
    as_partner: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Pair each row with those of other times before it in the order. A partner of a lower rank is concordant."""
    tree = np.zeros(len(order) + 1)  # Fenwick's, for the partners' weight up to any rank
    at_rank = np.zeros(len(order) + 1)
    total = 0.0
    n_added = 0
    for row in order:
        while years[order[n_added]] != years[row]:
            partner = order[n_added]
            weight = weights[partner] * as_partner[partner]
            total += weight
            at_rank[ranks[partner]] += weight
            node = ranks[partner]
            while node < len(tree):
                tree[node] += weight
                node += node & -node
            n_added += 1
        below = at_rank[ranks[row]] / 2
        node = ranks[row] - 1
        while node > 0:
            below += tree[node]
            node -= node & -node
        counts[0, row] += own[row] * below
        counts[1, row] += own[row] * total


@compiled_in_order
def _ranks(scores: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Rank the scores from 1. Equal scores have one rank."""
    ranks = np.ones(len(order), dtype=np.int64)
    for position in range(1, len(order)):
        row = order[position]
        previous = order[position - 1]
        ranks[row] = ranks[previous] + (scores[row] != scores[previous])
    return ranks
