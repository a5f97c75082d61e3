"""Rotifers, with the corona at x = 0."""

from plankexp.data.demo.sketch import Sketch, curve, mirrored, oval


def _corona(sketch: Sketch, radius: float) -> None:
    """Lobes of cilia, which a fixed animal may have drawn in."""
    reach = sketch.rng.uniform(-3, 5)
    for y in (-0.55 * radius, 0.55 * radius, 0):
        sketch.shell(oval(reach + 1j * y, 9, 0.5 * radius), 0.4)


def _contents(sketch: Sketch, width: float) -> None:
    """Mastax, stomach, vitellarium and eyespot."""
    side = sketch.rng.choice((-1, 1))
    sketch.organ(oval(48, 38, 0.7 * width), 0.25)
    sketch.organ(oval(29, 9, 0.35 * width), 0.8)
    sketch.organ(oval(58 + 0.2j * side * width, sketch.rng.uniform(13, 21), 0.42 * width), 1)
    sketch.organ(oval(68 - 0.4j * side * width, 12, 0.26 * width), 0.6)
    sketch.eye(15, 3.8)


def brachionus(sketch: Sketch) -> None:
    """A cup-shaped lorica with four spines in front and two behind, and a foot."""
    spine = sketch.rng.uniform(108, 130)
    sketch.fork(sketch.limb(curve("92,0 110,0 128,3"), 11, 8, 0.3), 9, (-0.6, 0.6))
    sketch.pair(f"78,28 98,39 {spine},50", 15, swing=0.12)
    _corona(sketch, 22)
    sketch.pair("12,27 -4,31 -19,37", 13, swing=0.05)
    sketch.pair("10,9 -8,9 -26,11", 12, swing=0.05)
    sketch.shell(mirrored(curve("5,0 4,22 7,33 32,39 62,42 87,32 99,13 100,0")))
    _contents(sketch, 40)
    if sketch.chance(0.4):
        sketch.shell(oval(109 + 18j, 17, 13, 0.4), 0.9)


def asplanchna(sketch: Sketch) -> None:
    """A clear sac with no foot, a small stomach and sometimes an embryo."""
    _corona(sketch, 22)
    sketch.shell(mirrored(curve("2,0 4,20 18,27 42,34 68,37 90,26 100,0")), 0.08)
    for y in (-1, 1):
        sketch.seam(curve(f"8,{16 * y} 40,{24 * y} 78,{23 * y}"), 0.3)
    sketch.organ(oval(19, 8, 9), 0.7)
    sketch.gut("22,0 36,2 48,-3", 4)
    sketch.organ(oval(55 + 1j * sketch.rng.uniform(-10, 4), 13, 11), 1.2)
    if sketch.chance(0.6):
        sketch.organ(oval(77 + 11j, 14, 10, -0.6), 0.6)
    sketch.eye(8, 3)


def filinia(sketch: Sketch) -> None:
    """Two leaping setae in front and one behind, all longer than the body."""
    sketch.pair("22,22 56,58 120,92 190,108", 8, swing=0.3)
    sketch.limb(curve("88,3 140,6 215,3"), 8, swing=0.15)
    _corona(sketch, 21)
    sketch.shell(mirrored(curve("2,0 5,21 26,29 56,31 84,21 100,0")), 0.2)
    _contents(sketch, 30)


def polyarthra(sketch: Sketch) -> None:
    """A box with bundles of blade-like paddles at its shoulders."""
    spread = sketch.rng.uniform(0, 16)
    for x, y in ((122, 40 + spread), (108, 60 + 1.4 * spread), (84, 78 + 1.6 * spread)):
        sketch.pair(f"20,26 {(20 + x) / 2},{(32 + y) / 2} {x},{y}", 13, 4, 0.06)
    _corona(sketch, 27)
    sketch.shell(mirrored(curve("2,0 4,26 20,31 56,31 88,29 98,18 100,0")), 0.22)
    _contents(sketch, 33)


def lecane(sketch: Sketch) -> None:
    """A round, flat lorica with a crescent cut out in front, and two toes."""
    sketch.pair("98,4 122,10 150,18", 9, swing=0.14)
    sketch.shell(oval(98, 11, 11), 0.3)
    sketch.shell(mirrored(curve("15,0 11,15 0,27 14,35 46,44 76,36 94,18 98,0")), 0.22)
    sketch.seam(curve("72,-28 80,0 72,28"))
    _contents(sketch, 38)


def trichocerca(sketch: Sketch) -> None:
    """A lopsided cylinder with a hook in front and one long toe."""
    sketch.limb(curve("96,3 130,10 172,24"), 8, swing=0.2)
    sketch.limb(curve("8,-10 -10,-12 -21,-3"), 8)
    _corona(sketch, 13)
    sketch.shell(curve("2,0 4,-15 28,-20 60,-22 88,-13 104,3 88,14 58,17 28,16 4,14"), 0.2)
    sketch.seam(curve("21,-18 23,0 21,16"))
    _contents(sketch, 20)
