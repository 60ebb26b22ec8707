HEURISTICS: tuple[str, ...]
