"""ParmeSan's two ways to cut sites down to targets. A small program keeps all of its sites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sidecar.directed.sites import Site

_COST_LEVEL = 0.01  # of all hits, which the sites that stay may have together
_LEAST_COVERED = 100  # that stay anyway: a bad value needs no new path
_LEAST, _MOST = 200, 4000  # that complexity leaves


@dataclass(frozen=True)
class Pruned:
    kept: list[Site]
    by_profile: list[Site]
    by_complexity: list[Site]


def prune(sites: Sequence[Site], hits: Mapping[Site, int]) -> Pruned:
    """Prunes by the profile, which is how often the seeds pass each site, and then by score."""
    budget, hot = _COST_LEVEL * sum(hits.values()), set()
    covered = sorted(filter(hits.get, sites), key=lambda site: hits[site] / max(site.score, 1))
    for rank, site in enumerate(covered):
        budget -= hits[site]
        if budget < 0 and rank >= _LEAST_COVERED:
            hot.add(site)
    cold = sorted((site for site in sites if site not in hot), key=lambda site: -site.score)
    room = min(max(len(cold) * 3 // 4, _LEAST), _MOST)
    return Pruned(cold[:room], [site for site in sites if site in hot], cold[room:])
