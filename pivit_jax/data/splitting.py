"""Holding out a share of the samples without separating those that belong together."""

import numpy as np
import scipy

from pivit_jax.data.index import Index


def hold_out(index: Index, among: np.ndarray, share: float) -> np.ndarray:
    """bool (samples,): about `share` of each class of bool `among`, in whole groups.

    Every class keeps a sample outside the result, which is therefore empty if no group can be spared.
    """
    members = np.flatnonzero(among)
    held = np.zeros(len(index), bool)
    if not len(members):
        return held
    groups = _linked_groups(index, members)
    counts = scipy.sparse.coo_array((np.ones(len(members)), (groups, index.labels[members]))).tocsr()
    total = counts.sum(axis=0)
    target, taken = np.maximum(1, share * total), np.zeros_like(total)
    chosen, spare = [], []
    for group, (start, stop) in enumerate(zip(counts.indptr[:-1], counts.indptr[1:], strict=True)):
        classes, sizes = counts.indices[start:stop], counts.data[start:stop]
        if (taken[classes] + sizes >= total[classes]).any():
            continue
        spare.append((sizes.sum(), group))
        gap = target[classes] - taken[classes]
        if np.square(gap - sizes).sum() < np.square(gap).sum():
            taken[classes] += sizes
            chosen.append(group)
    if spare and not chosen:  # every group overshoots: the smallest does so least
        chosen = [min(spare)[1]]
    held[members] = np.isin(groups, chosen)
    return held


def _linked_groups(index: Index, members: np.ndarray) -> np.ndarray:
    """(members,) group numbers, with groups that share content merged, in the order of their hashes."""
    hashes, groups = np.unique(index.groups[members], return_inverse=True)
    links = []
    for digests in (index.video_digests[members], index.joint_digests[members]):
        _, first, same = np.unique(digests, return_index=True, return_inverse=True)
        links.append(np.stack([groups, groups[first[same]]])[:, digests != 0])
    ends = np.concatenate(links, axis=1)
    graph = scipy.sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(hashes),) * 2)
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1][groups]
