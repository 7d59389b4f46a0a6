"""Time jobs side by side, and report ratios against targets."""

import gc
import time

import numpy as np

missed = []


def best_time(job, setup=None, *, budget=1.0, least=2, rest=0.1):
    """The shortest of several runs, in seconds, and the last result.

    The first run warms up, and counts only if it takes seconds. ``setup`` runs untimed before each.
    """
    time.sleep(rest)  # threads that the last contestant left spinning go to sleep
    gc.collect()
    times, result = [], None
    while len(times) <= least or sum(times[1:]) < budget:
        result = None
        if setup:
            setup()
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
        if len(times) >= 200 or (len(times) > 1 and times[-1] > 2 * budget):
            break
    return min(times), result


def agree(ours, theirs, tolerance=1e-7):
    """Stop unless two answers agree, relative to the largest value."""
    error = np.max(np.abs(np.subtract(ours, theirs))) / np.max(np.abs(theirs))
    if not error <= tolerance:
        raise AssertionError(f"The answers differ by {error:.1e}, more than {tolerance:.0e}.")


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def target(name, value, *, at_least=None, at_most=None, unit="×"):
    """Print a figure beside its target, and remember a miss."""
    met = value >= at_least if at_most is None else value <= at_most
    bound = f"≥ {at_least:g}" if at_most is None else f"≤ {at_most:g}"
    print(
        f"{'met   ' if met else 'MISSED'} {name}: {value:.3g} {unit} (target {bound})", flush=True
    )
    if not met:
        missed.append(name)
