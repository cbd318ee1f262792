"""What every measurement is given."""

from dataclasses import dataclass

from launcher import Python
from readers import Latchrig


@dataclass(frozen=True)
class Settings:
    latchrig: Latchrig
    pythons: list[Python]
    seconds: float
    repeats: int
