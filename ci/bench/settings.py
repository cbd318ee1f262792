"""What every measurement is given."""

from dataclasses import dataclass

from readers import Latchrig
from target import Python


@dataclass(frozen=True)
class Settings:
    latchrig: Latchrig
    pythons: list[Python]
    seconds: float
    repeats: int
