"""Python's comparison operators, for the numbers of generated code."""

from abc import ABC, abstractmethod
from typing import Self


class Comparable(ABC):
    @abstractmethod
    def _compare(self, symbol: str, other: float | Self) -> Self:
        """Generate the comparison that C spells with `symbol`."""

    def __lt__(self, other: float | Self) -> Self:
        return self._compare("<", other)

    def __le__(self, other: float | Self) -> Self:
        return self._compare("<=", other)

    def __gt__(self, other: float | Self) -> Self:
        return self._compare(">", other)

    def __ge__(self, other: float | Self) -> Self:
        return self._compare(">=", other)

    def __eq__(self, other: float | Self) -> Self:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: float | Self) -> Self:  # type: ignore[override]
        return self._compare("!=", other)
