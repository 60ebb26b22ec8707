"""The cart and pole of Barto, Sutton and Anderson (1983), with Gymnasium's constants and Euler steps.

The state is the cart's position and speed, then the pole's angle and its rate. Operations are ordered so
that they round as Gymnasium's do.
"""

from libc.math cimport M_PI, cos, fabs, sin
from libc.stdint cimport int64_t
from numpy.random cimport bitgen_t

from fastrl._core.stepper cimport RUNNING, TERMINATED

cdef extern from *:
    """
    static const double GRAVITY = 9.8, PUSH = 10.0, SECONDS = 0.02, START = 0.05;
    static const double POLE_MASS = 0.1, MASS = 1.1, HALF_POLE = 0.5;
    """
    const double GRAVITY, PUSH, SECONDS, START, POLE_MASS, MASS, HALF_POLE

cdef double max_position = 2.4, max_angle = 24 * M_PI / 360
START_RANGE, MAX_POSITION, MAX_ANGLE = START, max_position, max_angle


cdef int reset(double* state, bitgen_t* rng) noexcept nogil:
    cdef int i
    for i in range(4):
        state[i] = -START + 2 * START * rng.next_double(rng.state)
    return RUNNING


cdef int step(double* state, const void* action, bitgen_t* rng, double* reward) noexcept nogil:
    cdef double force = (2 * (<const int64_t*>action)[0] - 1) * PUSH
    cdef double sine = sin(state[2]), cosine = cos(state[2]), moment = POLE_MASS * HALF_POLE
    cdef double drive = (force + moment * (state[3] * state[3]) * sine) / MASS
    cdef double inertia = HALF_POLE * (4.0 / 3.0 - POLE_MASS * (cosine * cosine) / MASS)
    cdef double turn = (GRAVITY * sine - cosine * drive) / inertia
    state[0] += SECONDS * state[1]
    state[1] += SECONDS * (drive - moment * turn * cosine / MASS)
    state[2] += SECONDS * state[3]
    state[3] += SECONDS * turn
    reward[0] = 1
    return TERMINATED if fabs(state[0]) > max_position or fabs(state[2]) > max_angle else RUNNING


cdef int penalised_step(double* state, const void* action, bitgen_t* rng, double* reward) noexcept nogil:
    cdef int status = step(state, action, rng, reward)
    reward[0] = -1 if status == TERMINATED else 0
    return status


cdef int observe(const double* state, void* obs) noexcept nogil:
    cdef int i
    for i in range(4):
        (<float*>obs)[i] = <float>state[i]
    return RUNNING


def functions(bint sutton_barto_reward):
    """The addresses that a `Stepper` takes."""
    return <size_t>&reset, <size_t>&penalised_step if sutton_barto_reward else <size_t>&step, <size_t>&observe
