"""The cart and pole of Barto, Sutton and Anderson (1983), with Gymnasium's constants and Euler steps."""

cimport cython
from libc.math cimport M_PI, cos, fabs, sin
from libc.stdint cimport int64_t, uint8_t
from numpy.random cimport bitgen_t

from fastrl._core.envs.dynamics cimport RUNNING, TERMINATED, ArrayDynamics

cdef extern from *:
    """
    static const double GRAVITY = 9.8, FORCE = 10.0, DT = 0.02, START = 0.05;
    static const double POLE_MASS = 0.1, MASS = 1.1, HALF_POLE = 0.5;
    """
    const double GRAVITY, FORCE, DT, START, POLE_MASS, MASS, HALF_POLE

cdef double max_position = 2.4, max_angle = 24 * M_PI / 360
START_RANGE, MAX_POSITION, MAX_ANGLE = START, max_position, max_angle


@cython.final
cdef class CartPole(ArrayDynamics):
    """The state is the cart's position and velocity, then the pole's angle and angular velocity.

    A reset's options are the low and high ends of the initial state. Operations are ordered so that they
    round as Gymnasium's do.
    """

    cdef double[2] rewards  # by whether the step terminates

    def __init__(self, states, generators, sutton_barto_reward):
        super().__init__(states, generators, ((4,), "float32"), ((), "int64"), (0, 1))
        self.rewards[0], self.rewards[1] = (0, -1) if sutton_barto_reward else (1, 1)

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        cdef double low = options[0] if options else -START, high = options[1] if options else START
        cdef bitgen_t* rng = <bitgen_t*>self.rngs[i]
        for j in range(4):
            self.states[i, j] = low + (high - low) * rng.next_double(rng.state)
        return RUNNING

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        cdef double* state = &self.states[i, 0]
        cdef double force = (2 * (<const int64_t*>action)[0] - 1) * FORCE
        cdef double sine = sin(state[2]), cosine = cos(state[2]), moment = POLE_MASS * HALF_POLE
        cdef double drive = (force + moment * (state[3] * state[3]) * sine) / MASS
        cdef double inertia = HALF_POLE * (4.0 / 3.0 - POLE_MASS * (cosine * cosine) / MASS)
        cdef double angular_acceleration = (GRAVITY * sine - cosine * drive) / inertia
        state[0] += DT * state[1]
        state[1] += DT * (drive - moment * angular_acceleration * cosine / MASS)
        state[2] += DT * state[3]
        state[3] += DT * angular_acceleration
        cdef bint terminated = fabs(state[0]) > max_position or fabs(state[2]) > max_angle
        reward[0] = self.rewards[terminated]
        return TERMINATED if terminated else RUNNING

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        for j in range(4):
            (<float*>obs)[j] = <float>self.states[i, j]
        return RUNNING
