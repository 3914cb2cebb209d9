import math
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from megdask.plan.stages import Cost, Stage
from megdask.runtime.blocks import MEMORY, cut, task_seconds
from megdask.runtime.grid import Grid


def stage(each, memory=0.0, fixed=0.0, split=("time", "permutation")):
    def cost(block):
        return Cost(fixed + each * math.prod(block.values()), memory * math.prod(block.values()))

    return Stage("permute", {}, None, split, cost)


@given(st.integers(1, 60), st.integers(1, 3000), st.floats(1e-6, 1e-2), st.floats(1, 1e7))
def test_blocks_cover_each_cell_once_and_fit_memory(windows, permutations, each, memory):
    sizes, work = {"time": windows, "permutation": permutations}, stage(each, memory)
    block = cut(work, sizes, 2.0)
    grid, seen = Grid(Path(), {}, sizes, block, ""), np.zeros((windows, permutations), int)
    for index in grid:
        seen[tuple(grid.region(index).values())] += 1
    assert (seen == 1).all()
    assert work.cost(block).memory <= MEMORY


def test_dimensions_are_cut_in_order():
    assert cut(stage(1e-3), {"time": 64, "permutation": 1000}, 4) == {"time": 4, "permutation": 1000}
    assert cut(stage(1e-2), {"time": 64, "permutation": 1600}, 4) == {"time": 1, "permutation": 400}


def test_a_few_permutations_leave_room_for_more_unless_memory_or_time_forbid():
    sizes = {"time": 1, "permutation": 10}
    assert cut(stage(1e-3), sizes, 4)["permutation"] == 256
    assert cut(stage(1e-3, memory=MEMORY / 50), sizes, 4)["permutation"] == 40
    assert cut(stage(100.0), sizes, 4)["permutation"] == 1


def test_a_fixed_cost_is_not_paid_a_thousand_times():
    assert cut(stage(1e-3, fixed=10, split=("time",)), {"time": 1000}, 4) == {"time": 1000}


def test_a_hundred_core_hours_make_thousands_of_tasks():
    sizes = {"time": 3600, "permutation": 10_000}
    block = cut(stage(1e-2), sizes, task_seconds(360_000))
    assert 1000 <= len(Grid(Path(), {}, sizes, block, "")) <= 10_000
