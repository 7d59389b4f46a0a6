"""Run a schedule: each task starts when its inputs are ready, and idle threads join large fronts.

Threads meet only at single operations on lists, dicts and simple queues, which are atomic and
which no interrupt can leave locked.
"""

import time
from collections.abc import Callable
from heapq import heappop, heappush
from queue import SimpleQueue

import numpy as np

from gmrf._kernels import address_of, serial_blas, together
from gmrf._types import Floats
from gmrf.linalg.direct.tasks._job import BOX, DONE, HALTED, HIGH, LINE, LOW, TAKEN, Job, Slots
from gmrf.linalg.direct.tasks._schedule import Schedule

Runner = Callable[[Slots, Job], object]

_PAUSE = 5e-5  # seconds, which give up the core to a thread that holds up a shared front


def run(schedule: Schedule, runner: Runner) -> None:
    """Give every job to ``runner``, after the fronts' children or else after their parents."""
    if schedule.uses_blas:
        with serial_blas():
            _run(schedule, runner)
    else:
        _run(schedule, runner)


def _run(schedule: Schedule, runner: Runner) -> None:
    if schedule.is_whole:  # one array holds the two bases, and then the stacks between them
        memory = np.empty(2 + schedule.stacks[0], np.int64)
        address = address_of(memory)
        memory[LOW], memory[HIGH] = address + 16, address + memory.nbytes
        runner(Slots(memory, schedule.home, schedule.offset, memory), schedule.jobs[0])
    else:
        flow, parts = Dataflow(schedule, runner), sum(job[3] for job in schedule.jobs)
        together(flow.work, flow.stop, min(schedule.tasks.threads, parts))


class Dataflow:
    """One run. Kernels know its memory only by address, and each thread holds it through this."""

    def __init__(self, schedule: Schedule, runner: Runner) -> None:
        self.schedule, self._runner, count = schedule, runner, len(schedule.jobs)
        bases, counters = np.zeros(3 * count, np.int64), np.zeros(LINE * (count + 1), np.int64)
        self.slots = Slots(bases, schedule.home, schedule.offset, counters)
        self._memory: dict[int, Floats] = {}
        # Whoever pops 0 from a countdown is the last.
        self._inputs_left = [list(range(len(inputs))) for inputs in schedule.inputs]
        self._readers_left = [list(range(len(readers))) for readers in schedule.readers]
        self._tasks_left = list(range(count))
        # Ranks of tasks to start, and then ``count`` more for those to join. Each has a token.
        self._ready: list[int] = []
        self._tokens: SimpleQueue[bool] = SimpleQueue()
        for task, inputs in enumerate(schedule.inputs):
            if not inputs:
                self._offer(schedule.rank[task])

    def work(self) -> None:
        schedule, counters, count = self.schedule, self.slots.counters, len(self.schedule.jobs)
        while self._tokens.get() and not counters[HALTED]:
            rank = heappop(self._ready)
            task = schedule.order[rank % count]
            _, _, stages, parts, line, _ = job = schedule.jobs[task]
            if rank < count:
                self.begin(task)
                for _ in range(min(parts, schedule.tasks.threads) - 1):
                    self._offer(rank + count)
            self._runner(self.slots, job)
            if stages and counters[line + TAKEN] < stages * parts:
                self._offer(rank % count + count)
                if counters[line + DONE] < counters[line + TAKEN]:
                    time.sleep(_PAUSE)
            elif not stages or counters[line + DONE] == stages * parts:
                self.end(task)
        self._tokens.put(False)  # for the next thread

    def stop(self) -> None:
        self.slots.counters[HALTED] = 1
        self._tokens.put(False)

    def begin(self, task: int) -> None:
        """Allocate its stacks, and the boxes that it writes."""
        schedule, low = self.schedule, 3 * task + LOW
        self._allocate(low, schedule.stacks[task])
        self.slots.bases[3 * task + HIGH] = self.slots.bases[low] + 8 * schedule.stacks[task]
        for owner in (task, *schedule.outputs[task]) if schedule.downwards else (task,):
            self._allocate(3 * owner + BOX, schedule.boxes[owner])

    def end(self, task: int) -> None:
        """Free what nothing else reads, and offer the tasks that waited only for this one."""
        schedule = self.schedule
        if self._memory.pop(3 * task + LOW, None) is None:
            return  # another thread saw the shared front end
        for owner in task, *schedule.inputs[task]:
            if task in schedule.readers[owner] and not self._readers_left[owner].pop():
                self._memory.pop(3 * owner + BOX, None)
        for later in schedule.outputs[task]:
            if not self._inputs_left[later].pop():
                self._offer(schedule.rank[later])
        if not self._tasks_left.pop():
            self.stop()

    def _offer(self, rank: int) -> None:
        heappush(self._ready, rank)
        self._tokens.put(True)

    def _allocate(self, home: int, size: int) -> None:
        """Once, though two parents may ask for a box together."""
        space = self._memory.get(home)
        if space is None:
            space = self._memory.setdefault(home, np.empty(size))
        self.slots.bases[home] = address_of(space)
