"""Cut the tree of fronts into tasks, and give each front its working memory.

A *task* is a range of fronts. A large front is a task by itself, which threads may share. A task's
*height* is the longest chain of tasks below it.
"""

import math
from collections.abc import Callable

import numpy as np

from gmrf._cached import cached_property
from gmrf._kernels import BLAS_SIZE, bare_kernel, helper
from gmrf._types import Floats, Ints
from gmrf.linalg.direct._symbolic import Assembly
from gmrf.linalg.direct.tasks._job import BOX, HIGH, LINE, LOW, Job

# In flops: the least work worth a thread's waking, the least worth sharing, the least part of a
# shared front, and the most that Ctrl-C should wait for.
_LEAST_TASK = 6e6
_LEAST_SHARED = 2e7
_LEAST_PART = 4e6
_MOST_TASK = 2e9
_TASKS_A_THREAD = 6
_FEW_CHILDREN = 8  # whose boxes a front fills, however large

Stages = Callable[[int], int]  # how many a front takes, if it is shared


class Tasks:
    """For a number of threads, from the ``work`` of each front in flops at full speed."""

    def __init__(self, assembly: Assembly, work: Floats, threads: int) -> None:
        count = len(work)
        self.assembly, self.threads, self.task = assembly, threads, np.empty(count + 1, np.int32)
        bounds = np.zeros(count + 1, np.int64)
        below, totals = np.zeros(count + 1), np.zeros(count + 1)
        tasks = _cut(assembly.parent, work, threads, below, self.task, bounds, totals)
        self.bounds = bounds[: tasks + 1].copy()
        self.work: list[float] = totals[:tasks].tolist()
        self.below: list[list[int]] = [[] for _ in range(tasks)]
        self.above: list[list[int]] = [[] for _ in range(tasks)]
        if tasks > 1:
            lower, upper = self.task[:-1], self.task[assembly.parent[:-1]]
            self.tops = (upper > lower).nonzero()[0]  # the fronts whose parent is in another task
            edges = zip(lower[self.tops].tolist(), upper[self.tops].tolist(), strict=True)
            for child, parent in dict.fromkeys(edges):
                self.below[parent].append(child)
                self.above[child].append(parent)
        # The share of all work that lies in or under each task's last front.
        self._shares = [below[end - 1] / below[count] for end in self.bounds[1:].tolist()]

    @cached_property
    def height(self) -> list[int]:
        height: list[int] = []
        for children in self.below:
            height.append(max((height[child] + 1 for child in children), default=0))
        return height

    def job(self, task: int, stages: Stages) -> Job:
        """A large front gets four times its subtree's share of the threads: others may idle."""
        first, last = self.bounds.item(task), self.bounds.item(task + 1)
        work, parts = self.work[task], 1
        if last - first == 1 and work > _LEAST_SHARED:
            wanted = math.ceil(4 * self.threads * self._shares[task])
            parts = min(wanted, self.threads, int(work / _LEAST_PART))
            parts *= 1 + int(work / 5 / _MOST_TASK / parts)
            if parts > 1 or work > _MOST_TASK:
                count = int(stages(first))
                most = math.ceil(count * parts * _MOST_TASK / work)
                return first, last, count, parts, LINE * (task + 1), most
        return first, last, 0, 1, 0, 0


class Schedule:
    """One pass over the tasks, in which front s needs ``sizes[s]`` floats.

    Going up, they live until its parent is done. Going down, they live until its children start.
    A shared front takes ``stages(s)``. Only a pass that ``multiplies`` matrices calls BLAS.
    """

    def __init__(
        self, tasks: Tasks, sizes: Ints, stages: Stages, downwards: bool, multiplies: bool = True
    ) -> None:
        self.tasks, self.downwards, count = tasks, downwards, len(tasks.work)
        self.uses_blas = multiplies and sum(tasks.work) > BLAS_SIZE
        self.jobs = [tasks.job(task, stages) for task in range(count)]
        self.is_whole = count == 1 and not self.jobs[0][2]  # one call does it all
        self.inputs, self.outputs = (tasks.below, tasks.above)[:: -1 if downwards else 1]
        # The tasks that must end before each box is freed.
        self.readers = [[task] for task in range(count)] if downwards else self.outputs
        self.home, self.offset = 3 * tasks.task, np.empty(len(sizes), np.int64)
        if count > 1:
            self.home[self._boxed_downwards(sizes) if downwards else tasks.tops] += BOX
        stacks, boxes = np.zeros(count, np.int64), np.zeros(count, np.int64)
        tree = (*tasks.assembly[:3], sizes, tasks.bounds, self.home)
        _place(*tree, downwards, self.offset, stacks, boxes, np.zeros(3, np.int64))
        self.stacks: list[int] = stacks.tolist()
        self.boxes: list[int] = boxes.tolist()

    @cached_property
    def order(self) -> list[int]:
        """Among tasks that are ready, by height, and then the longest first."""
        tasks, sign = self.tasks, -1 if self.downwards else 1
        return sorted(range(len(self.jobs)), key=lambda t: (sign * tasks.height[t], -tasks.work[t]))

    @cached_property
    def rank(self) -> dict[int, int]:
        return {task: rank for rank, task in enumerate(self.order)}

    def _boxed_downwards(self, sizes: Ints) -> Ints:
        """A front fills the boxes of its children in other tasks, unless it is the smaller.

        Then it stays in a box itself, and each child that is not shared reads it there.
        """
        tasks, parents = self.tasks, self.tasks.assembly.parent[self.tasks.tops]
        copies = np.minimum(sizes[tasks.tops], sizes[parents] // _FEW_CHILDREN)
        stays = np.bincount(parents, copies, len(sizes)) > sizes
        for task in np.unique(tasks.task[:-1][stays]).tolist():
            self.readers[task] += self.outputs[task]
        shared = np.array([first for first, _, stages, *_ in self.jobs if stages], np.int64)
        return np.concatenate([tasks.tops[~stays[parents]], np.flatnonzero(stays), shared])

    @cached_property
    def peak_bytes(self) -> int:
        """The most working memory held at once, if no task overtakes one of another height."""
        tasks, stacks = self.tasks, sorted(self.stacks)
        held = np.zeros(max(tasks.height) + 1, np.int64)
        for task, box in enumerate(self.boxes):
            users = task, *tasks.above[task], *self.readers[task]
            heights = [tasks.height[user] for user in users]
            held[min(heights) : max(heights) + 1] += box
        return 8 * (int(held.max()) + sum(stacks[-tasks.threads :]))


@bare_kernel
def _cut(
    parent: Ints,
    own: Floats,
    threads: int,
    below: Floats,
    owner: Ints,
    bounds: Ints,
    work: Floats,
) -> int:
    """Cut the fronts into tasks of about equal work, keeping small subtrees whole."""
    count = len(own)
    for s in range(count):
        below[s] += own[s]
        below[parent[s]] += below[s]
    grain = max(below[count] / (_TASKS_A_THREAD * threads), _LEAST_TASK)
    grain = min(grain, _MOST_TASK) if threads > 1 else _MOST_TASK
    if below[count] < 2 * _LEAST_TASK:
        grain = np.inf

    task, start, closed, waits = -1, 0, True, False
    for s in range(count):
        upper = below[s] > grain
        if not (upper or parent[s] == count or below[parent[s]] > grain):
            continue  # inside a subtree, which its root will place
        size = own[s] if upper else below[s]
        large = upper and size > _LEAST_SHARED
        # Work that could start at once must not join work that has to wait, unless it is small.
        delayed = (
            size if waits and not upper else work[max(task, 0)] if upper and not waits else 0.0
        )
        if closed or large or work[task] + size > grain or delayed > grain / 8:
            task, waits = task + 1, False
            bounds[task] = start
        work[task] += size
        closed, waits = large, waits or upper
        for t in range(start, s + 1):
            owner[t] = task
        start = s + 1
    bounds[task + 1], owner[count] = count, -1
    return task + 1


@bare_kernel
def _place(
    parent: Ints,
    child: Ints,
    sibling: Ints,
    sizes: Ints,
    bounds: Ints,
    home: Ints,
    downwards: bool,
    offset: Ints,
    stacks: Ints,
    boxes: Ints,
    used: Ints,
) -> None:
    """Play each task through, to find where its fronts lie and how much room it needs."""
    for task in range(len(stacks)):
        first, last = bounds[task], bounds[task + 1]
        used[LOW] = used[HIGH] = used[BOX] = 0
        for s in range(last - 1, first - 1, -1):
            above = parent[s]
            if above < last and home[above] % 3 == LOW and home[s] % 3 != BOX:
                home[s] += HIGH
        for step in range(last - first):
            s = last - 1 - step if downwards else first + step
            side = home[s] % 3
            offset[s] = -used[side] - sizes[s] if side == HIGH else used[side]
            used[side] += sizes[s]
            stacks[task] = max(stacks[task], used[LOW] + used[HIGH])
            if downwards:  # a front goes when its task holds no more of its children
                if child[s] < first:
                    _release(home, used, sizes, s)
                if sibling[s] < first and parent[s] < last:
                    _release(home, used, sizes, np.int64(parent[s]))
            else:
                c = np.int64(child[s])
                while c >= first:
                    _release(home, used, sizes, c)
                    c = sibling[c]
        boxes[task] = used[BOX]


@helper
def _release(home: Ints, used: Ints, sizes: Ints, s: int) -> None:
    if home[s] % 3 != BOX:
        used[home[s] % 3] -= sizes[s]
