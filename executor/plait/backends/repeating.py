"""What a back end offers if it can run a loop's trips with no Python between them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from plait.graph.types import Array


class Move(NamedTuple):
    """A copy between contiguous arrays. The one of higher rank has an item for each trip."""

    source: Array
    target: Array


class RepeatingFrame(ABC):
    @abstractmethod
    def repeat(
        self, trips: int, before: Sequence[Move], after: Sequence[Move], going: Array | None
    ) -> int:
        """Run all steps for the only member, until it is stopped or `going` is false.

        Gives the number of trips made, which is at most `trips`.
        """
