"""The cart and pole of Barto, Sutton and Anderson (1983), with Gymnasium's constants and Euler steps."""

cimport cython
from libc.math cimport M_PI, cos, fabs, sin
from libc.stdint cimport int64_t, uint8_t
from numpy.random cimport bitgen_t

from fastrl._core.envs.dynamics cimport RUNNING, TERMINATED, ArrayDynamics


cdef struct Physics:  # by Gymnasium's names. As there, total_mass and polemass_length do not follow the rest
    double gravity, masscart, masspole, total_mass, length, polemass_length, force_mag, tau
    double x_threshold, theta_threshold_radians


cdef Physics usual = Physics(9.8, 1.0, 0.1, 1.1, 0.5, 0.05, 10.0, 0.02, 2.4, 24 * M_PI / 360)
cdef double start = 0.05
START_RANGE, PHYSICS = start, usual  # a dict, in the struct's order


@cython.final
cdef class CartPole(ArrayDynamics):
    """The state is the cart's position and velocity, then the pole's angle and angular velocity.

    A reset's options are the low and high ends of the initial state. Operations are ordered so that they
    round as Gymnasium's do. `physics` has a row of `PHYSICS` for each environment, or is None for the usual.
    """

    cdef double[2] rewards  # by whether the step terminates
    cdef const double[:, ::1] physics
    cdef const Physics* rows  # of that, or NULL

    def __init__(self, states, generators, sutton_barto_reward, physics):
        super().__init__(states, generators, ((4,), "float32"), ((), "int64"), (0, 1))
        self.rewards[0], self.rewards[1] = (0, -1) if sutton_barto_reward else (1, 1)
        if physics is not None:
            self.physics = physics
            self.rows = <const Physics*>&self.physics[0, 0]

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        cdef double low = options[0] if options else -start, high = options[1] if options else start
        cdef bitgen_t* rng = <bitgen_t*>self.rngs[i]
        for j in range(4):
            self.states[i, j] = low + (high - low) * rng.next_double(rng.state)
        return RUNNING

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        cdef double* state = &self.states[i, 0]
        cdef const Physics* p = self.rows + i if self.rows else &usual
        cdef double force = (2 * (<const int64_t*>action)[0] - 1) * p.force_mag
        cdef double sine = sin(state[2]), cosine = cos(state[2])
        cdef double drive = (force + p.polemass_length * (state[3] * state[3]) * sine) / p.total_mass
        cdef double inertia = p.length * (4.0 / 3.0 - p.masspole * (cosine * cosine) / p.total_mass)
        cdef double angular_acceleration = (p.gravity * sine - cosine * drive) / inertia
        state[0] += p.tau * state[1]
        state[1] += p.tau * (drive - p.polemass_length * angular_acceleration * cosine / p.total_mass)
        state[2] += p.tau * state[3]
        state[3] += p.tau * angular_acceleration
        cdef bint terminated = fabs(state[0]) > p.x_threshold or fabs(state[2]) > p.theta_threshold_radians
        reward[0] = self.rewards[terminated]
        return TERMINATED if terminated else RUNNING

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        for j in range(4):
            (<float*>obs)[j] = <float>self.states[i, j]
        return RUNNING
