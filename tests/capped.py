"""Read files in a process that has little memory to spare."""

import subprocess
import sys

import pytest

_CODE = """
import resource, sys, networkx, psutil, gmrf, gmrf.storage._field
read = getattr(gmrf, sys.argv[1])
cap = psutil.Process().memory_info().vms + 2**27
resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))
try:
    bytes(2**28)
    sys.exit()
except MemoryError:
    pass
for path in sys.argv[2:]:
    try:
        print(read(path))
    except (ValueError, MemoryError) as error:
        print(error)
"""


def refusals_under_a_memory_cap(reader, *paths):
    """What ``gmrf.<reader>`` says of each file with 128 MB to spare. Skips without such a cap."""
    if not hasattr(pytest.importorskip("psutil"), "RLIMIT_AS"):
        pytest.skip("this system has no cap on memory")
    lines = subprocess.check_output([sys.executable, "-c", _CODE, reader, *paths], text=True)
    return lines.splitlines() or pytest.skip("this system does not enforce its cap on memory")
