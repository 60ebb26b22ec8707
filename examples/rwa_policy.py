"""Write an RWA policy that is linear in each action's features, and compare it with the heuristics."""

import numpy as np

from fastrl.optical import FEATURES, compare

# The reject action scores 0, so a request whose best route scores less is rejected, to keep room for others.
WEIGHTS = {"fits": 7.5, "hops": -0.3, "congestion": -1.0, "usage": 0.9, "neighbours": -0.18}


def main(requests: int = 200_000) -> None:
    weights = np.array([WEIGHTS.get(feature, 0) for feature in FEATURES], np.float32)

    def linear_policy(obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.where(mask, obs @ weights, -np.inf).argmax(axis=1)

    policies = ["ksp_ff", "most_used", linear_policy]
    print(compare("nsfnet", wavelengths=16, loads=[80, 100], policies=policies, requests=requests, seed=0))


if __name__ == "__main__":
    main()
