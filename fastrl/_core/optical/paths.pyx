"""The k shortest loop-free paths of a graph, with ties settled by the sequence of node numbers.

Yen's algorithm (1971) in Lawler's form (1972). A branch waits in the queue under a lower bound and is
searched only if it reaches the front; most are then settled by the tree of shortest paths to the target.
"""

from heapq import heappop, heappush

import numpy as np

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint16_t


cdef class PathFinder:
    """The paths of one graph.

    `costs` is (n, n), with the positive cost of each arc and 0 where there is none. Every node must be able
    to reach every other, and twice the cost of any loop-free path must fit in 63 bits.
    """

    cdef const int64_t[:, ::1] costs
    cdef const int32_t[::1] first_out, heads, first_in, tails
    cdef int64_t[::1] tree, detour  # cost to the target: in the whole graph, and around the closed nodes
    cdef int32_t[::1] frontier
    cdef uint8_t[::1] closed, barred  # nodes that a branch may not visit, and may not visit first
    cdef int target

    def __init__(self, costs):
        nodes = len(costs)
        self.costs = costs
        self.first_out, self.heads = neighbours(costs)
        self.first_in, self.tails = neighbours(costs.T)
        self.tree, self.detour = np.empty((2, nodes), np.int64)
        self.closed, self.barred = np.zeros((2, nodes), np.uint8)
        self.frontier = np.empty(nodes, np.int32)
        self.target = -1

    def paths(self, int source, int target, Py_ssize_t k):
        """Up to `k` tuples of nodes, best first. Calls in a row with one target share their work."""
        cdef list found = []
        cdef list queue = [(0, (source,), 0, ())]  # cost, nodes, the spur index, nodes barred after it
        cdef tuple path, barred
        cdef Py_ssize_t spur
        if target != self.target:
            self.target = target
            self.search(&self.tree[0], -1)
        while queue and len(found) < k:
            _, path, spur, barred = heappop(queue)
            if len(path) == spur + 1:  # a prefix sorts before its extensions, so ties keep their order
                self.finish(queue, path, barred)
            else:
                found.append(path)
                if len(found) < k:
                    self.branch(queue, path, spur, barred)
        return found

    cdef int branch(self, list queue, tuple path, Py_ssize_t spur, tuple barred) except -1:
        """Queue the sets of paths that first leave `path` at each of its nodes from `spur` on."""
        cdef int64_t spent = 0
        cdef int node, after, step
        cdef Py_ssize_t i
        for i in range(len(path) - 1):
            node, after = path[i], path[i + 1]
            self.closed[node] = True
            if i >= spur:
                barred = barred + (after,) if i == spur else (after,)
                mark(self.barred, barred, True)
                step = self.best_step(node, &self.tree[0], True)
                mark(self.barred, barred, False)
                if step >= 0:
                    bound = spent + self.costs[node, step] + self.tree[step]
                    heappush(queue, (bound, path[: i + 1], i, barred))
            spent += self.costs[node, after]
        mark(self.closed, path, False)
        return 0

    cdef int finish(self, list queue, tuple prefix, tuple barred) except -1:
        """Queue the best path that begins with `prefix`, if there is one."""
        cdef int node = prefix[len(prefix) - 1]
        cdef int64_t cost = 0
        cdef Py_ssize_t i
        mark(self.closed, prefix, True)
        mark(self.barred, barred, True)
        rest = self.walk(node, &self.tree[0])
        if rest is None:
            self.search(&self.detour[0], node)
            rest = self.walk(node, &self.detour[0])
        mark(self.closed, prefix, False)
        mark(self.barred, barred, False)
        if rest is not None:
            path = prefix + tuple(rest)
            for i in range(len(path) - 1):
                cost += self.costs[<int>path[i], <int>path[i + 1]]
            heappush(queue, (cost, path, len(prefix) - 1, barred))
        return 0

    cdef list walk(self, int node, const int64_t* remaining):
        """The nodes after `node` on the way down `remaining`, or None if closed nodes are in the way."""
        cdef list rest = []
        cdef int step
        while node != self.target:
            step = self.best_step(node, remaining, not rest)
            if step < 0 or (rest and self.costs[node, step] + remaining[step] != remaining[node]):
                return None
            rest.append(step)
            node = step
        return rest

    cdef int best_step(self, int node, const int64_t* remaining, bint first) noexcept:
        """The open neighbour with the shortest path to the target, the lowest on a tie, or -1."""
        cdef int64_t cost, least = INT64_MAX
        cdef int arc, head, best = -1
        for arc in range(self.first_out[node], self.first_out[node + 1]):
            head = self.heads[arc]
            if self.closed[head] or (first and self.barred[head]) or remaining[head] == INT64_MAX:
                continue
            cost = self.costs[node, head] + remaining[head]
            if cost < least:
                least, best = cost, head
        return best

    cdef void search(self, int64_t* remaining, int goal) noexcept:
        """Dijkstra's algorithm backwards from the target, until the shortest path from `goal` is known."""
        cdef int64_t cost, enough = INT64_MAX
        cdef int i, nearest, node, arc, tail, size = 1
        for i in range(self.closed.shape[0]):
            remaining[i] = INT64_MAX
        remaining[self.target] = 0
        self.frontier[0] = self.target
        while size:
            nearest = 0
            for i in range(1, size):
                if remaining[self.frontier[i]] < remaining[self.frontier[nearest]]:
                    nearest = i
            node = self.frontier[nearest]
            if remaining[node] >= enough:
                return
            size -= 1
            self.frontier[nearest] = self.frontier[size]
            for arc in range(self.first_in[node], self.first_in[node + 1]):
                tail = self.tails[arc]
                cost = remaining[node] + self.costs[tail, node]
                if tail == goal and not self.barred[node]:
                    enough = min(enough, cost)
                elif not self.closed[tail] and cost < remaining[tail]:
                    if remaining[tail] == INT64_MAX:
                        self.frontier[size] = tail
                        size += 1
                    remaining[tail] = cost


def pack(list paths, bint reverse):
    """The bytes of the paths' nodes end to end (uint16), and of their sizes (int32). Each may be reversed."""
    cdef Py_ssize_t i, size, total = 0
    cdef tuple path
    for path in paths:
        total += len(path)
    nodes = PyBytes_FromStringAndSize(NULL, total * sizeof(uint16_t))
    sizes = PyBytes_FromStringAndSize(NULL, len(paths) * sizeof(int32_t))
    cdef uint16_t* next_node = <uint16_t*>PyBytes_AS_STRING(nodes)
    cdef int32_t* next_size = <int32_t*>PyBytes_AS_STRING(sizes)
    for path in paths:
        next_size[0] = size = len(path)
        for i in range(size):
            next_node[i] = path[size - 1 - i if reverse else i]
        next_node += size
        next_size += 1
    return nodes, sizes


cdef inline int mark(uint8_t[::1] flags, tuple nodes, bint value) except -1:
    for node in nodes:
        flags[<int>node] = value
    return 0


cdef tuple neighbours(costs):
    """Where each node's arcs begin, and their other ends in rising order."""
    rows, columns = np.nonzero(costs)
    return np.searchsorted(rows, np.arange(len(costs) + 1)).astype(np.int32), columns.astype(np.int32)
