"""The requests that a seed gives, with the departure times that no public call shows."""

from fastrl._core.checks import seed_words
from fastrl._core.optical.games import Games
from fastrl.optical._plan import Plan


def tick_requests(topology, traffic, seed):
    """Endless (source, destination, arrival, departure), which depend on no action."""
    games = Games(Plan(topology, 1, traffic, 1, "hops"), 1)
    games.restart(seed_words(seed))
    while True:
        pair, arrival, departure = games.request()
        yield *divmod(pair, topology.num_nodes), arrival, departure
        games.draw_request()
