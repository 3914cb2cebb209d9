"""How far one stage of a result has come."""

from dataclasses import dataclass, field

from megdask.plan.reuse import Reuse
from megdask.plan.stages import Cost, Preparation, Stage
from megdask.runtime.carrying import Offer
from megdask.runtime.changes import Labels
from megdask.runtime.grid import Grid, Index, Marker


@dataclass
class StageState:
    """A stage, its blocks, and the markers of those that need not be started over."""

    stage: Stage
    grid: Grid
    markers: dict[Index, Marker] = field(default_factory=dict)
    offers: dict[Index, Offer] = field(default_factory=dict)
    """The blocks that are to be carried over from an earlier group."""

    def is_done(self, index: Index) -> bool:
        return index in self.markers and self.markers[index]["filled"] == self.grid.filled(index)

    @property
    def missing(self) -> int:
        return len(self.grid) - sum(map(self.is_done, self.markers))

    @property
    def lengths(self) -> dict[str, int]:
        """Of the first block."""
        return {dim: min(self.grid.block[dim], size) for dim, size in self.grid.sizes.items()}

    @property
    def cost(self) -> Cost:
        """Of one task."""
        return self.stage.cost(self.lengths)

    def inputs_left(self, reuse: Reuse, labels: Labels) -> tuple[Preparation, ...]:
        """A subject whose blocks are all done is not prepared again."""
        regions = [self.grid.region(index) for index in self.grid if not self.is_done(index)]
        left = {
            dim: {label for region in regions for label in labels[dim][region[dim]]}
            for dim in set(self.grid.sizes) & set(reuse.independent)
        }
        idle: set[str] = set()
        needed: set[str] = set()
        for part in reuse.ingredients:
            is_done = any(dim in left and label not in left[dim] for dim, label in part.at.items())
            (idle if is_done else needed).update(part.preparations)
        idle -= needed
        return tuple(preparation for preparation in self.stage.inputs if preparation.key not in idle)
