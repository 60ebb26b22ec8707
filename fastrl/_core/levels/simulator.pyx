"""Runs the game of frame.h on recorded buttons, and the search of search.h for buttons that win."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free, malloc

cnp.import_array()


cdef extern from "frame.h" nogil:
    enum:
        RUNNING, WIN, MAX_ROWS, MAX_COLUMNS, MAX_BODIES

    ctypedef struct Motion:
        float x, y, vx, vy

    ctypedef struct Body:
        Motion at
        uint8_t kind

    ctypedef struct Mario:
        Motion at
        uint8_t mode

    ctypedef struct State:
        Mario mario
        int32_t clock, ticks, coins, lives, count, newest_edit
        int32_t kills[4]
        uint8_t status
        Body* bodies

    ctypedef struct Board:
        bint out_of_memory

    ctypedef struct Game:
        Board board
        State state
        bint overcrowded

    bint open_board(Board* board, const uint8_t* text, int rows, int columns, ptrdiff_t row_stride)
    void close_board(Board* board)
    int32_t standard_clock(const Board* board)
    void start_game(Game* game, int mode, int32_t lives, int32_t clock)
    void play_frame(Game* game, int buttons)
    float exact_vy(const Mario* mario)
    size_t state_size(const State* state)
    void load_game(Game* game, const void* saved)


cdef extern from "search.h" nogil:
    enum:
        SEARCHING, OUT_OF_OPTIONS, OUT_OF_MEMORY, MAX_BUDGET

    ctypedef struct Bytes:
        uint8_t* data
        size_t count

    ctypedef struct Search:
        Bytes buttons

    bint open_search(Search* search, Game* game, int64_t budget)
    int run_search(Search* search, int nodes)
    int32_t last_tick_before(Search* search, float x)
    void close_search(Search* search)


LARGEST_BUDGET = MAX_BUDGET
MAX_HEIGHT = MAX_ROWS
MAX_WIDTH = MAX_COLUMNS

# In the order of the enumerations in game.h.
cdef tuple STATUSES = ("RUNNING", "WIN", "LOSE", "TIME_OUT")
cdef tuple KINDS = (
    "goomba", "green_koopa", "red_koopa", "spiky", "piranha", "bullet", "shell", "mushroom", "life_mushroom",
    "fire_flower", "fireball",
)
cdef Py_ssize_t FRAMES_BETWEEN_SIGNALS = 4096
cdef int NODES_BETWEEN_SIGNALS = 1024


cdef Game* open_game(cnp.ndarray tiles) except NULL:
    if not (
        cnp.PyArray_TYPE(tiles) == cnp.NPY_UINT8
        and tiles.ndim == 2
        and 0 < tiles.shape[0] <= MAX_ROWS
        and 0 < tiles.shape[1] <= MAX_COLUMNS
        and (tiles.strides[1] == 1 or tiles.shape[1] == 1)
    ):
        raise ValueError("tiles must be the characters of a level, with each row contiguous.")
    cdef Game* game = <Game*>malloc(sizeof(Game))
    if game == NULL:
        raise MemoryError
    if not open_board(&game.board, <uint8_t*>tiles.data, tiles.shape[0], tiles.shape[1], tiles.strides[0]):
        close_game(game)
        raise MemoryError
    return game


cdef void close_game(Game* game) noexcept:
    close_board(&game.board)
    free(game)


cdef int check_crowding(const Game* game) except -1:
    if game.overcrowded:
        raise ValueError(
            f"level must have at most {<int>MAX_BODIES:,} enemies and items alive at once, got more."
        )
    return 0


def replay(cnp.ndarray tiles not None, cnp.ndarray buttons not None, int mode, int lives, int clock):
    """The fields of a Playthrough, in order. `buttons` is contiguous uint8; a clock of 0 is the standard."""
    cdef cnp.npy_intp[2] shape = [cnp.PyArray_SIZE(buttons), 2]
    cdef cnp.ndarray trace = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT32, 0)
    cdef cnp.ndarray modes = cnp.PyArray_EMPTY(1, shape, cnp.NPY_UINT8, 0)
    cdef Py_ssize_t frame = 0, pause
    cdef Game* game = open_game(tiles)
    cdef State* state = &game.state
    try:
        start_game(game, mode, lives, clock or standard_clock(&game.board))
        while frame < shape[0] and state.status == RUNNING and not game.overcrowded:
            PyErr_CheckSignals()
            pause = min(frame + FRAMES_BETWEEN_SIGNALS, shape[0])
            with nogil:
                while frame < pause and state.status == RUNNING:
                    play_frame(game, (<uint8_t*>buttons.data)[frame])
                    (<float*>trace.data)[2 * frame] = state.mario.at.x
                    (<float*>trace.data)[2 * frame + 1] = state.mario.at.y
                    (<uint8_t*>modes.data)[frame] = state.mario.mode
                    frame += 1
        check_crowding(game)
        if game.board.out_of_memory:
            raise MemoryError
        if frame < shape[0]:
            trace, modes = trace[:frame].copy(), modes[:frame].copy()
        return (STATUSES[state.status], trace, buttons[:frame].copy(), modes, *totals(state))
    finally:
        close_game(game)


cdef tuple totals(State* state):
    kills = {"stomp": state.kills[0], "fire": state.kills[1], "shell": state.kills[2], "fall": state.kills[3]}
    bodies = [(KINDS[body.kind], body.at.x, body.at.y) for body in state.bodies[:state.count]]
    return state.coins, state.lives, state.ticks, kills, (state.mario.at.vx, exact_vy(&state.mario)), bodies


def search(cnp.ndarray tiles not None, int budget):
    """The buttons of a win or else of the best attempt, and whether there was nothing left to try."""
    return search_from(tiles, budget, None, 0)[:2]


def play_on(cnp.ndarray tiles not None, int budget, bytes saved, float x):
    """Search from the start, or from a game that this function saved on the left part of the same level.

    Returns the (F, 2) float64 trace from there, and whether it wins. Then the game at the end of the last
    move left of `x`, and how many frames lead to it; `saved` and 0 if there is no such move. Blocks and coins
    are not saved with a game.
    """
    cdef int32_t tick
    buttons, _, tick = search_from(tiles, budget, saved, x)
    cdef const uint8_t* masks = buttons
    cdef cnp.npy_intp[2] shape = [len(buttons), 2]
    cdef cnp.ndarray trace = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    cdef Py_ssize_t frame, kept = 0
    cdef Game* game = open_game(tiles)
    try:
        begin(game, saved)
        for frame in range(shape[0]):
            play_frame(game, masks[frame])
            (<double*>trace.data)[2 * frame] = game.state.mario.at.x
            (<double*>trace.data)[2 * frame + 1] = game.state.mario.at.y
            if game.state.ticks == tick:
                game.state.newest_edit = 0
                saved, kept = (<char*>&game.state)[:state_size(&game.state)], frame + 1
        return trace, game.state.status == WIN, saved, kept
    finally:
        close_game(game)


def split_trace(cnp.ndarray trace not None, list boundaries not None):
    """Cut contiguous (F, 2) float64 points where they first reach each of some columns, in rising order.

    Returns a piece before each cut, with x counted from its first point.
    """
    cdef const double* points = <double*>trace.data
    cdef cnp.npy_intp[2] shape = [0, 2]
    cdef Py_ssize_t i, left = trace.shape[0]
    cdef cnp.ndarray piece
    cdef double x
    pieces = []
    for column in boundaries:
        x, shape[0] = 16.0 * column, 0
        while shape[0] < left and points[2 * shape[0]] < x:
            shape[0] += 1
        piece = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        for i in range(shape[0]):
            (<double*>piece.data)[2 * i] = points[2 * i] - points[0]
            (<double*>piece.data)[2 * i + 1] = points[2 * i + 1]
        pieces.append(piece)
        points, left = points + 2 * shape[0], left - shape[0]
    return pieces


cdef void begin(Game* game, bytes saved) noexcept:
    cdef int32_t clock = standard_clock(&game.board)
    start_game(game, 0, 0, clock)
    if saved is not None:
        load_game(game, <const char*>saved)
        game.state.clock = clock


cdef tuple search_from(cnp.ndarray tiles, int budget, bytes saved, float x):
    cdef Search search
    cdef int outcome = SEARCHING
    cdef Game* game = open_game(tiles)
    try:
        begin(game, saved)
        if not open_search(&search, game, min(max(budget, 1), <int>MAX_BUDGET)):
            raise MemoryError
        while outcome == SEARCHING:
            PyErr_CheckSignals()
            with nogil:
                outcome = run_search(&search, NODES_BETWEEN_SIGNALS)
            check_crowding(game)
        if outcome == OUT_OF_MEMORY:
            raise MemoryError
        tick = last_tick_before(&search, x) if x > 0 else 0
        return search.buttons.data[:search.buttons.count], outcome == OUT_OF_OPTIONS, tick
    finally:
        close_search(&search)
        close_game(game)
