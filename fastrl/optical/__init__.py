"""Routing and wavelength assignment in optical networks: topologies, environments and heuristics.

Importing this registers "fastrl/RWA-v0" with Gymnasium.
"""

import gymnasium

from fastrl._core.optical.heuristics import HEURISTICS
from fastrl._core.optical.observations import FEATURES
from fastrl.optical._comparison import Comparison, compare
from fastrl.optical._env import OpticalEnv, OpticalVectorEnv
from fastrl.optical._evaluation import Blocking, blocking
from fastrl.optical._game import ARRIVAL_OP_OT, RwaGame
from fastrl.optical._grwa.subproc import SubprocEnv
from fastrl.optical._plan import TickTraffic
from fastrl.optical._topology import Topology

__all__ = [
    "ARRIVAL_OP_OT",
    "FEATURES",
    "HEURISTICS",
    "Blocking",
    "Comparison",
    "OpticalEnv",
    "OpticalVectorEnv",
    "RwaGame",
    "SubprocEnv",
    "TickTraffic",
    "Topology",
    "blocking",
    "compare",
]

gymnasium.register(
    "fastrl/RWA-v0",
    entry_point="fastrl.optical:OpticalEnv",
    vector_entry_point="fastrl.optical:OpticalVectorEnv",
    kwargs={"topology": "nsfnet", "wavelengths": 16, "load": 100.0},
)
