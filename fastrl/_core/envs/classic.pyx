"""The classic control tasks, with the constants and integrators of Gymnasium's.

Operations are ordered, and narrowed to float32, so that they round as Gymnasium's do under NumPy 2.
"""

import numpy as np

cimport cython
from libc.math cimport M_PI, cos, fabs, fmod, pow, powf, remainder, sin
from libc.stdint cimport int64_t, uint8_t
from numpy.random cimport bitgen_t

from fastrl._core.envs.dynamics cimport RUNNING, TERMINATED, ArrayDynamics

cdef double two = 2  # a variable, or the compiler would turn pow into a product


cdef inline double square(double x) noexcept nogil:
    """Python's `x ** 2`. That is pow, which is slow, but differs from the product only near a tie."""
    cdef double product = x * x, split = x * 134217729.0
    cdef double high = split - (split - x), low = x - high
    cdef double error = high * high - product + 2 * high * low + low * low  # exact, after Dekker
    return product if product + 1.1 * error == product else pow(x, two)


cdef extern from * nogil:
    bint unlikely(bint condition)  # Cython's own macro


cdef inline double clip(double x, double low, double high) noexcept nogil:
    """NaN stays NaN."""
    x = low if x < low else x
    return high if x > high else x


cdef class Classic(ArrayDynamics):
    """Environment i has row i of `physics`, which holds the fields of the class's `PHYSICS` in order.

    A reset's options are the two numbers that bound the first state, by default those of `START`.
    """

    BRIEF_ENVS = 256  # up to this many step with the GIL held

    cdef const double[:, ::1] physics
    cdef double[2] start

    def __init__(self, states, generators, obs, action, action_bounds, physics):
        super().__init__(states, generators, obs, action, action_bounds)
        self.physics, self.start = physics, list(self.START.values())

    cdef inline double uniform(self, Py_ssize_t i, double low, double high) noexcept nogil:
        cdef bitgen_t* rng = <bitgen_t*>self.rngs[i]
        return low + (high - low) * rng.next_double(rng.state)

    cdef inline double draw_start(self, Py_ssize_t i, const double* options) noexcept nogil:
        cdef const double* bounds = options if options else self.start
        return self.uniform(i, bounds[0], bounds[1])

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.states.shape[1]):
            (<float*>obs)[j] = <float>self.states[i, j]
        return RUNNING


cdef struct CartPolePhysics:  # as in Gymnasium, total_mass and polemass_length do not follow the rest
    double gravity, masscart, masspole, total_mass, length, polemass_length, force_mag, tau
    double x_threshold, theta_threshold_radians, kinematics_integrator, _sutton_barto_reward


@cython.final
cdef class CartPole(Classic):
    """Barto, Sutton and Anderson (1983). The state is position, velocity, angle and angular velocity."""

    PHYSICS = CartPolePhysics(9.8, 1.0, 0.1, 1.1, 0.5, 0.05, 10.0, 0.02, 2.4, 24 * M_PI / 360, 0, 0)
    START = {"low": -0.05, "high": 0.05}

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        for j in range(4):
            self.states[i, j] = self.draw_start(i, options)
        return RUNNING

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        cdef double* state = &self.states[i, 0]
        cdef const CartPolePhysics* p = <const CartPolePhysics*>&self.physics[i, 0]
        cdef double force = (2 * (<const int64_t*>action)[0] - 1) * p.force_mag
        cdef double sine = sin(state[2]), cosine = cos(state[2])
        cdef double drive = (force + p.polemass_length * (state[3] * state[3]) * sine) / p.total_mass
        cdef double inertia = p.length * (4.0 / 3.0 - p.masspole * (cosine * cosine) / p.total_mass)
        cdef double turn = (p.gravity * sine - cosine * drive) / inertia
        cdef double speed = state[1] + p.tau * (drive - p.polemass_length * turn * cosine / p.total_mass)
        cdef double spin = state[3] + p.tau * turn
        cdef double x = state[0] + p.tau * state[1], angle = state[2] + p.tau * state[3]
        if unlikely(p.kinematics_integrator != 0):  # semi-implicit
            x, angle = state[0] + p.tau * speed, state[2] + p.tau * spin
        cdef bint terminated = fabs(x) > p.x_threshold or fabs(angle) > p.theta_threshold_radians
        state[0], state[1], state[2], state[3] = x, speed, angle, spin
        reward[0] = -<int>terminated if p._sutton_barto_reward else 1
        return TERMINATED if terminated else RUNNING

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        cdef const double* state = &self.states[i, 0]
        for j in range(4):  # unrolled, unlike the base's loop
            (<float*>obs)[j] = <float>state[j]
        return RUNNING


cdef struct PendulumPhysics:
    double max_speed, max_torque, dt, g, m, l


@cython.final
cdef class Pendulum(Classic):
    """The state is the angle from upright, which is not wrapped, and the angular velocity."""

    PHYSICS = PendulumPhysics(8, 2, 0.05, 10, 1, 1)
    START = {"x_init": M_PI, "y_init": 1.0}

    cdef double[:, ::1] observed  # the angle that was observed last and its sine, which the next step needs

    def __init__(self, states, *args):
        super().__init__(states, *args)
        self.observed = np.zeros((len(states), 2))

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        cdef const double* widest = options if options else self.start
        cdef int j
        for j in range(2):
            self.states[i, j] = self.uniform(i, -widest[j], widest[j])
        return RUNNING

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        cdef double* state = &self.states[i, 0]
        cdef const PendulumPhysics* p = <const PendulumPhysics*>&self.physics[i, 0]
        cdef float torque = <float>clip((<const float*>action)[0], -p.max_torque, p.max_torque)
        cdef float effort = <float>0.001 * powf(torque, <float>two)
        cdef float push = <float>(3 / (p.m * square(p.l))) * torque
        cdef double sine = self.observed[i, 1] if state[0] == self.observed[i, 0] else sin(state[0])
        cdef double turned = state[0] + M_PI
        turned -= 2 * M_PI * (2 * M_PI <= turned < 4 * M_PI)  # exact, and quicker than fmod
        if fabs(turned) >= 2 * M_PI:
            turned = fmod(turned, 2 * M_PI)
        turned += 2 * M_PI * (turned < 0)
        reward[0] = -(square(turned - M_PI) + 0.1 * square(state[1]) + effort)
        state[1] += (3 * p.g / (2 * p.l) * sine + push) * p.dt
        state[1] = clip(state[1], -p.max_speed, p.max_speed)
        state[0] += state[1] * p.dt
        return RUNNING

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        cdef float* out = <float*>obs
        cdef double angle = self.states[i, 0], sine = sin(angle)
        out[0], out[1], out[2] = <float>cos(angle), <float>sine, <float>self.states[i, 1]
        self.observed[i, 0], self.observed[i, 1] = angle, sine
        return RUNNING


cdef struct AcrobotPhysics:
    double dt, LINK_LENGTH_1, LINK_LENGTH_2, LINK_MASS_1, LINK_MASS_2, LINK_COM_POS_1, LINK_COM_POS_2
    double LINK_MOI, MAX_VEL_1, MAX_VEL_2, torque_noise_max, book_or_nips


cdef inline void acrobot_rates(
    const AcrobotPhysics* p, const double* state, double torque, double* rates
) noexcept nogil:
    cdef double mass = p.LINK_MASS_2, arm = p.LINK_LENGTH_1, centre = p.LINK_COM_POS_2, moment = p.LINK_MOI
    cdef double sine = sin(state[1]), cosine = cos(state[1]), centre2 = square(centre)
    cdef double inertia = p.LINK_MASS_1 * square(p.LINK_COM_POS_1)
    inertia = inertia + mass * (square(arm) + centre2 + 2 * arm * centre * cosine) + moment + moment
    cdef double coupling = mass * (centre2 + arm * centre * cosine) + moment
    cdef double outer = mass * centre * 9.8 * cos(state[0] + state[1] - M_PI / 2), lever = mass * arm * centre
    cdef double inner = -lever * square(state[3]) * sine - 2 * lever * state[3] * state[2] * sine
    inner = inner + (p.LINK_MASS_1 * p.LINK_COM_POS_1 + mass * arm) * 9.8 * cos(state[0] - M_PI / 2) + outer
    cdef double drive = torque + coupling / inertia * inner
    if not p.book_or_nips:  # the paper leaves this term out
        drive -= lever * square(state[2]) * sine
    rates[0], rates[1] = state[2], state[3]
    rates[3] = (drive - outer) / (mass * centre2 + moment - square(coupling) / inertia)
    rates[2] = -(coupling * rates[3] + inner) / inertia


cdef inline double wrap(double angle) noexcept nogil:
    if fabs(angle) > 1e4:  # the loops would take long, or never end
        return remainder(angle, 2 * M_PI)
    while angle > M_PI:
        angle -= 2 * M_PI
    while angle < -M_PI:
        angle += 2 * M_PI
    return angle


@cython.final
cdef class Acrobot(Classic):
    """Sutton (1996), by a Runge-Kutta step. The state is the two joints' angles, then their velocities."""

    PHYSICS = AcrobotPhysics(0.2, 1, 1, 1, 1, 0.5, 0.5, 1, 4 * M_PI, 9 * M_PI, 0, 0)
    START = {"low": -0.1, "high": 0.1}

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        for j in range(4):
            self.states[i, j] = <float>self.draw_start(i, options)
        return RUNNING

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        cdef double* state = &self.states[i, 0]
        cdef AcrobotPhysics p = (<const AcrobotPhysics*>&self.physics[i, 0])[0]  # a copy cannot alias
        cdef double torque = (<const int64_t*>action)[0] - 1
        cdef double[4][4] rates
        cdef double[4] ahead
        cdef int stage, j
        if p.torque_noise_max > 0:
            torque += self.uniform(i, -p.torque_noise_max, p.torque_noise_max)
        acrobot_rates(&p, state, torque, rates[0])
        for stage in range(1, 4):
            for j in range(4):
                ahead[j] = state[j] + (p.dt if stage == 3 else p.dt / 2) * rates[stage - 1][j]
            acrobot_rates(&p, ahead, torque, rates[stage])
        for j in range(4):
            state[j] += p.dt / 6 * (rates[0][j] + 2 * rates[1][j] + 2 * rates[2][j] + rates[3][j])
        state[0], state[1] = wrap(state[0]), wrap(state[1])
        state[2] = clip(state[2], -p.MAX_VEL_1, p.MAX_VEL_1)
        state[3] = clip(state[3], -p.MAX_VEL_2, p.MAX_VEL_2)
        # The tip cannot be above the line while the upper link points down.
        cdef bint terminated = fabs(state[0]) > 1.5 and -cos(state[0]) - cos(state[1] + state[0]) > 1
        reward[0] = terminated - 1
        return TERMINATED if terminated else RUNNING

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        cdef float* out = <float*>obs
        cdef double angle
        cdef int j
        for j in range(2):
            angle = self.states[i, j]
            out[2 * j], out[2 * j + 1] = <float>cos(angle), <float>sin(angle)
            out[4 + j] = <float>self.states[i, 2 + j]
        return RUNNING


cdef struct CarPhysics:
    double min_position, max_position, max_speed, goal_position, goal_velocity, force, gravity

cdef struct ContinuousCarPhysics:  # starts as CarPhysics does
    double min_position, max_position, max_speed, goal_position, goal_velocity, power, min_action, max_action


cdef inline double rounded(double x, bint single) noexcept nogil:
    return <double><float>x if single else x


cdef class Car(Classic):
    """Moore (1990). The state is the position and the velocity."""

    START = {"low": -0.6, "high": -0.4}

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        self.states[i, 0], self.states[i, 1] = self.draw_start(i, options), 0
        return RUNNING

    cdef inline bint roll(self, Py_ssize_t i, double acceleration, bint single) noexcept nogil:
        """Whether the car is then at the goal. With `single`, every operation is in float32."""
        cdef double* state = &self.states[i, 0]
        cdef const double* p = &self.physics[i, 0]
        cdef double left = rounded(p[0], single), fastest = rounded(p[2], single)
        cdef double speed = clip(rounded(state[1] + rounded(acceleration, single), single), -fastest, fastest)
        state[0] = clip(rounded(state[0] + speed, single), left, rounded(p[1], single))
        state[1] = 0 if state[0] == left and speed < 0 else speed
        return state[0] >= rounded(p[3], single) and state[1] >= rounded(p[4], single)


@cython.final
cdef class MountainCar(Car):
    PHYSICS = CarPhysics(-1.2, 0.6, 0.07, 0.5, 0, 0.001, 0.0025)

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        cdef const CarPhysics* p = <const CarPhysics*>&self.physics[i, 0]
        cdef double push = ((<const int64_t*>action)[0] - 1) * p.force
        reward[0] = -1
        return TERMINATED if self.roll(i, push - cos(3 * self.states[i, 0]) * p.gravity, False) else RUNNING


@cython.final
cdef class ContinuousMountainCar(Car):
    """Gymnasium's state is float64 until the first step, and float32 from then on."""

    PHYSICS = ContinuousCarPhysics(-1.2, 0.6, 0.07, 0.45, 0, 0.0015, -1, 1)

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        cdef double* state = &self.states[i, 0]
        cdef const ContinuousCarPhysics* p = <const ContinuousCarPhysics*>&self.physics[i, 0]
        cdef double asked = (<const float*>action)[0], force = clip(asked, p.min_action, p.max_action)
        cdef bint single = state[0] == <float>state[0] and state[1] == <float>state[1]
        cdef bint narrow = force == asked  # the bounds are float64, and the action float32
        cdef double push = rounded(force * rounded(p.power, narrow), narrow)
        cdef double slope = rounded(0.0025 * cos(rounded(3 * state[0], single)), narrow)
        cdef bint terminated = self.roll(i, rounded(push - slope, narrow), single)
        state[0], state[1] = <float>state[0], <float>state[1]
        reward[0] = 100 * terminated - asked * asked * 0.1
        return TERMINATED if terminated else RUNNING
