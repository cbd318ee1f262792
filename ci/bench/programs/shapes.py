"""A target that repeats one shape of calls as fast as it can: shapes.py SHAPE.

It first prints every stack that the shape can have, as the interpreter itself reports them.
"""

from __future__ import annotations

import ast
import copy
import itertools
import json
import os
import sys
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from types import FrameType, coroutine
from typing import Any

TEMPLATE = """
def {side}1(): {side}2()
def {side}2(): {side}3()
def {side}3(): {side}4()
def {side}4(): return 1

def {side}_wide(n):
    {locals} = n
    return {side}3()

def {side}_down(n):
    if n:
        return {side}_down(n - 1)
    return {side}4()

def {side}_via(): shared({side}3)

def {side}_branch(is_first):
    if is_first:
        return a3()
    return b3()

def {side}_items():
    for _ in range(3):
        yield {side}3()

def {side}_drain():
    for _ in {side}_items():
        {side}4()

async def {side}_inner():
    {side}4()
    await pause()
    {side}4()

async def {side}_outer():
    while True:
        await {side}_inner()

def {side}_key(n):
    {side}3()
    return n

def {side}_raise(): raise KeyError
def {side}_pass(): {side}_raise()
def {side}_catch():
    try:
        {side}_pass()
    except KeyError:
        {side}4()

class {side}_class:
    def __init__(self): self.value = {side}3()
    def {side}_method(self): return {side}3()
    @property
    def {side}_property(self): return {side}3()
    def __getitem__(self, index): return {side}3()
    def __add__(self, other): return {side}2()
    def __enter__(self): {side}3()
    def __exit__(self, *error): {side}4()

def {side}_named(*, n): return {side}_starred(*(n,), **{{"m": n}})
def {side}_starred(n, m): return {side}3()

@wrapped
@wrapped
def {side}_decorated(): return {side}3()

def {side}_closure():
    def {side}_enclosed(): return {side}3()
    return {side}_enclosed()

def {side}_sum(): return any({side}3() for _ in range(3))
def {side}_delegate(): yield from {side}_items()

def {side}_loop(items):
    for _ in items:
        pass

def {side}_even(n): return {side}_odd(n - 1) if n else {side}4()
def {side}_odd(n): return {side}_even(n - 1)

@contextmanager
def {side}_scope():
    {side}3()
    yield
    {side}3()

def {side}_compute():
    for _ in range(40):
        pass

def {side}_ask_kernel(): return os.getppid()

def {side}_phases():
    while True:
        {side}3()
        yield
        {side}3()
        yield
{side}_stepped = {side}_phases()
"""

ROUNDS = {
    "alternating": ["a1()", "b1()"],
    "uneven frames": ["a_wide(1)", "b2()", "b_wide(1)", "a1()"],
    "shared helper": ["a_via()", "b_via()"],
    "shared branch": ["a_branch(True)", "a_branch(False)"],
    "recursion": ["a_down(12)", "b_down(7)"],
    "generators": ["a_drain()", "b_drain()"],
    "coroutines": ["a_task.send(None)", "b_task.send(None)"],
    "through C": ["sorted((1, 2), key=a_key)", "max((1, 2), key=b_key)"],
    "exceptions": ["a_catch()", "b_catch()"],
    "class init": ["a_class()", "b_class()"],
    "methods": ["a_object.a_method()", "b_object.b_property", "b_object.b_method()", "a_object.a_property"],
    "operators": ["a_object[0]", "b_object + 1", "with a_object: b4()", "b_object[0]", "with b_object: a4()"],
    "one call site": ["for chain in (a1, b1, a_via, b2): chain()"],
    "keywords and stars": ["a_named(n=1)", "b_named(n=2)"],
    "decorators": ["a_decorated()", "b_decorated()"],
    "closures": ["a_closure()", "b_closure()"],
    "generator expressions": ["a_sum()", "b_sum()"],
    "yield from": ["list(a_delegate())", "list(b_delegate())"],
    "context managers": ["with a_scope(): b4()", "with b_scope(): a4()"],
    "one generator, two lines": ["next(a_stepped)", "next(a_stepped)"],
    "one loop, two generators": ["a_loop(a_items())", "a_loop(b_items())"],
    "mutual recursion": ["a_even(6)", "b_even(10)"],
    "system call": ["a_compute()", "a_ask_kernel()"],
    "library: `ast.unparse`": ["ast.unparse(tree)"],
    "library: `deepcopy`, JSON": ["list(json.JSONEncoder().iterencode(copy.deepcopy(data)))"],
}


def shared(function: Callable[[], object]) -> None:
    function()


def wrapped(function: Callable[[], object]) -> Callable[[], object]:
    def wrapper() -> object:
        return function()

    return wrapper


@coroutine
def pause() -> Generator[None, None, None]:
    yield


def build(shape: str) -> Callable[[], None]:
    source = TEMPLATE.format(side="a", locals="p = q") + TEMPLATE.format(side="b", locals="p = q = r = s = t = u = v")
    source += "def one_round():\n" + "".join(f"    {line}\n" for line in ROUNDS[shape])
    names: dict[str, Any] = {"shared": shared, "wrapped": wrapped, "pause": pause}
    names.update(ast=ast, contextmanager=contextmanager, copy=copy, json=json, os=os)
    names.update(tree=ast.parse(source).body[6], data={"a": [1, {"b": (2.5, None)}], "c": {"d": ["e"]}})
    exec(compile(source, "shape.py", "exec"), names)  # noqa: S102
    for side in "ab":
        task: Coroutine[None, None, None] = names[f"{side}_outer"]()
        task.send(None)
        names.update({f"{side}_task": task, f"{side}_object": names[f"{side}_class"]()})
    one_round: Callable[[], None] = names["one_round"]
    return one_round


def outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def main() -> None:
    one_round = build(sys.argv[1])
    possible: set[str] = set()

    def record(frame: FrameType, _event: str, _argument: object) -> None:
        callers = [f"{caller.f_code.co_name}:{caller.f_lineno}" for caller in outward(frame.f_back)]
        possible.add(";".join([*reversed(callers), frame.f_code.co_name]))

    # Both runs go through the same line, so that their stacks agree from the root.
    sys.setprofile(record)
    for rounds in (itertools.repeat(None, 4), itertools.repeat(None)):
        for _ in rounds:
            one_round()
        sys.setprofile(None)
        os.write(1, json.dumps(sorted(possible)).encode() + b"\n")


if __name__ == "__main__":
    main()
