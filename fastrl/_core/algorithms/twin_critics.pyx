"""What SAC and TD3 share: an actor that climbs two critics, which learn from the lower of their targets."""

import numpy as np

from fastrl._core.algorithms.errors import diverged

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport M_PI, cosf, fabsf, isfinite, logf, sinf, sqrtf
from libc.string cimport memcpy

from fastrl._core.algorithms.distributions cimport standard_normal, uniform
from fastrl._core.algorithms.learner cimport Pass
from fastrl._core.checks cimport as_out
from fastrl._core.nn.arrays cimport floats, total
from fastrl._core.nn.denormals cimport flush_denormals, set_float_mode
from fastrl._core.nn.mlp cimport aligned_zeros
from fastrl._core.targets cimport SoftTargets, compute_soft_targets

cnp.import_array()

cdef extern from "nn/team.h" nogil:
    void team_share(Team* team, void (*task)(void* job, int part, int parts) noexcept nogil, void* job)

cdef cnp.dtype FLOAT32 = np.dtype(np.float32)

cdef struct Chunk  # what each critic is to do, on either thread

ctypedef void (*CriticPass)(TwinCritics learner, Critic critic, Batch batch,
                            const Chunk* chunk) noexcept nogil

cdef struct Chunk:
    CriticPass method
    PyObject* learner
    PyObject* batch
    Py_ssize_t start, size
    bint trains_actor


@cython.final
cdef class Critic:
    """An MLP from an observation and an action to their value, and its target network.

    `weights` and `target_weights` are the vectors in which the layers of the two lie.
    """

    def __cinit__(self, MLP online not None, MLP target not None, weights, target_weights):
        if online.gradients is None or online.outputs != 1 or online.parameters != target.parameters:
            raise ValueError("online must have gradients and one output, and target must be like it.")
        self.online, self.target, self.size = online, target, len(weights)
        self.owned = [as_out("weights", x, (self.size,), FLOAT32) for x in (weights, target_weights)]
        self.owned += [aligned_zeros(online.scratch_size(CHUNK)), aligned_zeros(CHUNK * online.inputs)]
        self.weights, self.target_weights = floats(self.owned[0]), floats(self.owned[1])
        self.scratch, self.action_gradient = floats(self.owned[2]), floats(self.owned[3])


cdef class TwinCritics(NativeLearner):
    """`network` is the actor. Actions lie in [-1, 1], and are uniform for a run's first `random_steps`.

    A step takes the gradients of the actor and of the critics at the same weights, so a batch is read once
    and can be abandoned. A `second_thread` takes the second critic.
    """

    def __cinit__(self, network, adam, rng, Critic first not None, Critic second not None,
                  Adam critic_adam not None, *_arguments, key, tau, random_steps, SecondThread second_thread,
                  **_options):
        self.first, self.second, self.critic_adam = first, second, critic_adam
        self.key, self.tau, self.random_steps, self.policy_delay = key, tau, random_steps, 1
        cdef Py_ssize_t width = first.online.inputs
        self.dims = width - self.network.obs_size
        if self.dims < 1 or second.online.inputs != width or self.network.candidates:
            raise ValueError("Both critics must take the actor's inputs, and then an action.")
        if second_thread is not None:
            self.second_thread, self.team = second_thread, &second_thread.team
        cdef Py_ssize_t count = CHUNK * self.dims
        self.noise, self.next_noise = self.network.reserve(count), self.network.reserve(count)
        self.actions, self.action_gradient = self.network.reserve(count), self.network.reserve(count)
        self.stored_inputs = self.network.reserve(CHUNK * width)
        self.next_inputs = self.network.reserve(CHUNK * width)
        self.policy_inputs = self.network.reserve(CHUNK * width)

    cdef int act(self, Batch batch) except -1 nogil:
        cdef Py_ssize_t i, count = batch.size * self.dims
        if batch.steps < self.random_steps:
            for i in range(count):
                (<float*>batch.actions)[i] = 2 * uniform(self.rng) - 1
            return 0
        self.run(<Pass>TwinCritics.select_actions, batch, NULL)
        if not isfinite(total(<float*>batch.actions, count)):
            with gil:
                raise diverged("the network's output")
        return 0

    cdef int learn(self, Batch batch, double learning_rate, double* metrics) except -1 nogil:
        cdef Chunk chunk = Chunk(update_target, <PyObject*>self, <PyObject*>batch, 0, 0, trains_actor(self))
        self.run(<Pass>TwinCritics.backward, batch, metrics)
        metrics[CRITIC_LOSS] /= 2 * batch.size
        metrics[MEAN_Q] /= 2 * batch.size
        metrics[ACTOR_LOSS] = metrics[ACTOR_LOSS] / batch.size if chunk.trains_actor else self.actor_loss
        self.before_step(batch, metrics)
        cdef double loss = metrics[CRITIC_LOSS] + metrics[ACTOR_LOSS]
        if not (isfinite(<float>loss) and self.critic_adam.step(learning_rate)):
            with gil:
                raise diverged("the loss or its gradient")
        if chunk.trains_actor:
            self.minimize(loss, learning_rate)
            self.actor_loss = metrics[ACTOR_LOSS]
            mode = flush_denormals()
            team_share(self.team, each_critic, &chunk)
            self.after_step()
            set_float_mode(mode)
        return 0

    cdef void select_actions(self, Batch batch, Py_ssize_t start, Py_ssize_t size,
                             double* _sums) noexcept nogil:
        cdef Py_ssize_t i
        self.network.forward(self.inputs(batch, batch.obs, start, size), NULL, size, False)
        for i in range(size * self.dims):
            self.noise[i] = standard_normal(self.rng)
        self.explore(size)
        memcpy(<float*>batch.actions + start * self.dims, self.actions, 4 * size * self.dims)

    cdef void backward(self, Batch batch, Py_ssize_t start, Py_ssize_t size, double* sums) noexcept nogil:
        """The losses and their gradients, which the first chunk of a batch sets and the others add to."""
        cdef Chunk chunk = Chunk(evaluate, <PyObject*>self, <PyObject*>batch, start, size, trains_actor(self))
        cdef Py_ssize_t i, count = size * self.dims
        fill_noise(self.key, self.critic_adam.updates, start * self.dims, count, self.noise, self.next_noise)
        cdef const float* obs = self.inputs(batch, batch.next_obs, start, size)
        self.choose_next(obs, size)
        join(self, obs, self.actions, size, self.next_inputs)
        cdef float[CHUNK] next_log_probs
        memcpy(next_log_probs, self.log_probs, 4 * size)
        obs = self.inputs(batch, batch.obs, start, size)
        join(self, obs, <float*>batch.actions + start * self.dims, size, self.stored_inputs)
        if chunk.trains_actor:
            self.network.forward(obs, NULL, size, True)
            self.choose(size)
            join(self, obs, self.actions, size, self.policy_inputs)
        team_share(self.team, each_critic, &chunk)

        cdef const void* next_q[2]
        next_q[0], next_q[1] = self.first.next_q, self.second.next_q
        cdef SoftTargets job = SoftTargets(
            size, 2, 1, 0, self.temperature, batch.rewards + start, batch.discounts + start,
            &next_log_probs[0], &next_q[0], batch.terminated + start, &self.targets[0],
        )
        compute_soft_targets(&job, False)
        if chunk.trains_actor:
            sums[ACTOR_LOSS] -= choose_critics(self, size)
        chunk.method = train_critic
        team_share(self.team, each_critic, &chunk)

        sums[CRITIC_LOSS] += self.first.loss + self.second.loss
        sums[MEAN_Q] += self.first.q_sum + self.second.q_sum
        for i in range(size if batch.td_errors != NULL else 0):
            batch.td_errors[start + i] = (fabsf(self.first.errors[i]) + fabsf(self.second.errors[i])) / 2
        if chunk.trains_actor:
            for i in range(count):
                self.action_gradient[i] = self.first.action_gradient[i] + self.second.action_gradient[i]
            self.actor_gradient(size, 1.0 / batch.size, sums)
            self.network.backward(NULL, size, start > 0)

    # What a subclass defines. The first three fill `actions`, and may fill `log_probs`.

    cdef void explore(self, Py_ssize_t size) noexcept nogil:
        """What to do in the environment, from the network's outputs and `noise`."""

    cdef void choose_next(self, const float* next_obs, Py_ssize_t size) noexcept nogil:
        """The actions of the targets, with `next_noise`."""

    cdef void choose(self, Py_ssize_t size) noexcept nogil:
        """The actions of the actor's loss, from the network's outputs and `noise`."""

    cdef void actor_gradient(self, Py_ssize_t size, float scale, double* sums) noexcept nogil:
        """Overwrites the network's outputs with `scale` times the loss's gradient, by `action_gradient`."""

    cdef void before_step(self, Batch batch, double* metrics) noexcept nogil:
        """All chunks of the batch have added to the `metrics`."""

    cdef void after_step(self) noexcept nogil:
        """The actor has made a step."""


cdef inline bint trains_actor(TwinCritics learner) noexcept nogil:
    return learner.critic_adam.updates % learner.policy_delay == 0


cdef void join(TwinCritics learner, const float* obs, const float* actions, Py_ssize_t size,
               float* out) noexcept nogil:
    cdef Py_ssize_t i, j, dims = learner.dims, features = learner.network.obs_size
    for i in range(size):
        memcpy(out + i * (features + dims), obs + i * features, 4 * features)
    for j in range(dims):
        for i in range(size):
            out[i * (features + dims) + features + j] = actions[i * dims + j]


cdef double choose_critics(TwinCritics learner, Py_ssize_t size) noexcept nogil:
    """Sums the values that the actor climbs, and overwrites each critic's with its part in them."""
    cdef float* first = learner.first.policy_q
    cdef float* second = learner.second.policy_q
    cdef double values = 0
    cdef Py_ssize_t i
    cdef bint lower
    for i in range(size):
        lower = learner.pessimistic & (second[i] < first[i])
        values += min(first[i], second[i]) if learner.pessimistic else first[i]
        first[i], second[i] = 1 - lower, lower
    return values


cdef void each_critic(void* job, int part, int parts) noexcept nogil:
    cdef const Chunk* chunk = <Chunk*>job
    cdef PyObject* learner = chunk.learner
    if part == 0:
        chunk.method(<TwinCritics>learner, (<TwinCritics>learner).first, <Batch>chunk.batch, chunk)
    if part == parts - 1:
        chunk.method(<TwinCritics>learner, (<TwinCritics>learner).second, <Batch>chunk.batch, chunk)


cdef inline bint guides_actor(TwinCritics learner, Critic critic, const Chunk* chunk) noexcept nogil:
    return chunk.trains_actor and (learner.pessimistic or critic is learner.first)


cdef void evaluate(TwinCritics learner, Critic critic, Batch _batch, const Chunk* chunk) noexcept nogil:
    critic.target.forward_chunk(learner.next_inputs, chunk.size, critic.next_q, critic.scratch, False)
    if guides_actor(learner, critic, chunk):
        critic.online.forward_chunk(learner.policy_inputs, chunk.size, critic.policy_q, critic.scratch, True)


cdef void train_critic(TwinCritics learner, Critic critic, Batch batch, const Chunk* chunk) noexcept nogil:
    """The loss is the mean of the two critics' squared TD errors."""
    cdef Py_ssize_t i, size = chunk.size
    cdef float[CHUNK] q_values
    cdef float weighted, scale = 1.0 / batch.size
    cdef double loss = 0, q_sum = 0
    if guides_actor(learner, critic, chunk):
        critic.online.input_gradient(critic.policy_q, size, critic.scratch, learner.dims,
                                     critic.action_gradient)
    critic.online.forward_chunk(learner.stored_inputs, size, q_values, critic.scratch, True)
    for i in range(size):
        q_sum += q_values[i]
        critic.errors[i] = q_values[i] - learner.targets[i]
        weighted = critic.errors[i] * (1 if batch.weights == NULL else batch.weights[chunk.start + i])
        loss += weighted * critic.errors[i]
        q_values[i] = scale * weighted
    critic.loss, critic.q_sum = loss, q_sum
    critic.online.backward_chunk(q_values, size, critic.scratch, chunk.start > 0)


cdef void update_target(TwinCritics learner, Critic critic, Batch _batch, const Chunk* _chunk) noexcept nogil:
    polyak(critic.target_weights, critic.weights, critic.size, learner.tau)


def update_noise(uint64_t key, uint64_t update, Py_ssize_t size, Py_ssize_t dims):
    """(2, size, dims) standard normal numbers: the `noise` and `next_noise` of that gradient step."""
    noise = np.empty((2, size, dims), np.float32)
    fill_noise(key, update, 0, size * dims, floats(noise[0]), floats(noise[1]))
    return noise


cdef void fill_noise(uint64_t key, uint64_t update, Py_ssize_t start, Py_ssize_t count, float* first,
                     float* second) noexcept nogil:
    """A hash of the position, so that a batch which was abandoned gets the same noise when it comes again."""
    cdef uint64_t bits, stream = splitmix(key, update)
    cdef float radius, angle
    cdef Py_ssize_t i
    for i in range(count):
        bits = splitmix(stream, start + i)
        radius = sqrtf(-2 * logf(<float>(<int>(bits >> 40) + 1) / (1 << 24)))
        angle = <float>(<int>(bits & 0xffffff)) * <float>(2 * M_PI / (1 << 24))
        first[i], second[i] = radius * cosf(angle), radius * sinf(angle)


cdef inline uint64_t splitmix(uint64_t seed, uint64_t index) noexcept nogil:
    """An output of SplitMix64 (Steele et al., 2014)."""
    cdef uint64_t x = seed + (index + 1) * 0x9e3779b97f4a7c15ULL
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL
    return x ^ x >> 31
