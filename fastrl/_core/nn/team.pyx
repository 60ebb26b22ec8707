"""The owner of the second thread that team.h describes."""

from threading import Thread

cimport cython

cdef extern from "nn/team.h" nogil:
    const int TEAM_STOPPED

    void team_init(Team* team)
    void team_post(Team* team, int state)
    void team_serve(Team* team)


@cython.final
cdef class SecondThread:
    """Runs within `with`. At other times the MLPs and the Adam that were given it do both halves alone."""

    def __cinit__(self):
        team_init(&self.team)

    def __enter__(self):
        self.thread = Thread(target=self._serve, name="fastrl-learner", daemon=True)
        try:
            self.thread.start()
        except RuntimeError:  # the process may have no more threads
            pass

    def __exit__(self, *_error):
        if self.thread.is_alive():  # not in a forked child
            team_post(&self.team, TEAM_STOPPED)
            self.thread.join()
        team_init(&self.team)

    def _serve(self):
        with nogil:
            team_serve(&self.team)
