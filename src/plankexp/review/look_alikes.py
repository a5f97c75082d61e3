"""Groups of objects that look alike, so that a person can name many at once."""

from math import ceil, sqrt

import numpy as np
from sklearn.cluster import KMeans

from plankexp._utils.typing import Array

GROUPS_FACTOR = 2  # times the root of the number of objects; fewer groups are more often mixed
MAX_GROUPS = 30
MAX_MEMBERS = 24  # so that a person sees every object that gets the group's name


def look_alikes(points: Array) -> list[Array]:
    """The rows of each group, the most typical first. The commonest kind of object comes first."""
    if not len(points):
        return []
    count = min(ceil(GROUPS_FACTOR * sqrt(len(points))), MAX_GROUPS, len(np.unique(points, axis=0)))
    clusters = KMeans(count, n_init=3, random_state=0).fit(points)
    distances = np.linalg.norm(points - clusters.cluster_centers_[clusters.labels_], axis=1)
    typical_first = np.argsort(distances)
    groups = [typical_first[clusters.labels_[typical_first] == number] for number in range(count)]
    groups.sort(key=len, reverse=True)
    return [rows[:MAX_MEMBERS] for rows in groups if len(rows)]
