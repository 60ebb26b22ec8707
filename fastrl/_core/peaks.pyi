def do_nothing(
    a: object = None,
    b: object = None,
    c: object = None,
    d: object = None,
    e: object = None,
    f: object = None,
    g: object = None,
) -> None: ...
def compare_words(words: int) -> None: ...
def warp_cells(cells: int) -> None: ...
