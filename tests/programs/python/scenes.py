"""scenes.py SECONDS [SCENE...]: spends that much CPU time in each scene, or in all. It runs on Python 3.8 and later."""

import os
import sys
import threading
import time

SECONDS = float(sys.argv[1])


def burn(share=1):
    end = time.thread_time() + SECONDS * share
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def inner():
    burn()  # line of inner


def plain():
    inner()  # line of plain


def produce():
    yield burn()


def relay():
    yield from produce()


def generator():
    for _ in relay():
        pass


async def awaited():
    burn()


async def awaiting():
    await awaited()


def coroutine():
    try:
        awaiting().send(None)
    except StopIteration:
        pass


def key(item):
    burn()


def callback():
    sorted([0], key=key)


class Thing:
    def __init__(self, share):
        if share:
            burn(share)


def constructor():
    for share in [0] * 100 + [1]:  # often enough for the call to be specialized
        Thing(share)


class Cart:
    def total(self):  # line of Cart's total
        burn(1 / 16)


class Invoice:
    def total(self):  # line of Invoice's total
        burn(1 / 16)


def namesakes():
    def total():  # line of the nested total
        burn(1 / 16)

    functions = [
        lambda: Cart().total(),  # line of the first lambda
        lambda: Invoice().total(),  # line of the second lambda
        total,
    ]
    for function in functions * 8:
        function()


def descend(depth):
    return descend(depth - 1) if depth > 1 else burn()


def recursion():
    descend(500)


def abyss():
    sys.setrecursionlimit(4000)
    descend(3000)


def without_gil():
    end = time.thread_time() + SECONDS
    with open("/dev/urandom", "rb", buffering=0) as device:
        while time.thread_time() < end:
            device.read(1 << 20)


def with_gil():
    inner()


def threads():
    started = [threading.Thread(target=target) for target in (without_gil, with_gil)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def child():
    burn()
    os._exit(0)


def fork():
    os.waitpid(os.fork() or child(), 0)


def größe():
    计算()


def 计算():
    𠀀()


def 𠀀():
    burn()


def unicode():
    größe()


def reuse():
    """Function made_N is on line N + 1 of file_N, and calls descend() N deep. Each is freed before the next is made."""
    addresses = []
    for number in [*range(1, 10)] * 5:
        names = {"burn": burn, "nest": nest}
        exec(compile("\n" * number + f"def made_{number}(): nest({number})", f"file_{number}", "exec"), names)
        addresses.append(id(names[f"made_{number}"].__code__))
        names.pop(f"made_{number}")()
    # Without the GIL, code objects live on.
    assert len(set(addresses)) < len(addresses) or "t" in sys.abiflags


def nest(depth):
    return nest(depth - 1) if depth > 1 else burn(1 / 45)


class Matrix:
    def __pos__(self):
        self @= self

    def __imatmul__(self, other):
        del self[0]

    def __delitem__(self, index):
        burn()


def rare():
    +Matrix()


SCENES = (plain, generator, coroutine, callback, constructor, namesakes, recursion, abyss, threads, fork, unicode,
          reuse, rare)

for scene in SCENES:
    if scene.__name__ in sys.argv[2:] or not sys.argv[2:]:
        scene()
