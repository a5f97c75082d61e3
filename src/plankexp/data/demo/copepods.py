"""Copepods, seen from above."""

from plankexp.data.demo.sketch import SIDES, Points, Sketch, curve, mirrored, oval


def _trunk(sketch: Sketch, half: str, joints: tuple[float, ...]) -> None:
    outline = mirrored(curve(half))
    sketch.shell(outline, 0.24)
    sketch.segments(outline, joints)


def _contents(sketch: Sketch, length: float, width: float) -> None:
    """Muscle, gut, ovaries and the single naupliar eye of a prosome."""
    sketch.organ(oval(0.52 * length, 0.43 * length, 0.7 * width), 0.35)
    sketch.gut(f"{0.25 * length},0 {0.6 * length},0.5 {1.2 * length},0", 0.45 * width)
    if sketch.chance(0.5):
        for side in SIDES:
            sketch.organ(oval(0.55 * length + 0.5j * side * width, 0.22 * length, 0.16 * width), 0.8)
    sketch.eye(6, 2.2)


def _antennules(sketch: Sketch, path: str, base: float, swing: float) -> None:
    for line in sketch.pair(path, base, 0, swing):
        _joints(sketch, line, base / 2)


def _joints(sketch: Sketch, line: Points, reach: float) -> None:
    for point, heading in zip(line[1:-1], line[2:] - line[:-2]):
        sketch.seam(point + 1j * heading / abs(heading) * reach * curve("-1,0 1,0"), 0.55)


def _furca(sketch: Sketch, path: str, width: float, setae: float, angles: tuple[float, ...]) -> None:
    for ramus in sketch.pair(path, width, width, 0.06):
        sketch.fork(ramus, setae, angles)


def eodiaptomus(sketch: Sketch) -> None:
    """Antennules as long as the body, a short urosome and one egg sac."""
    _antennules(sketch, "7,4 5,22 13,48 30,70 46,82", 5, 0.28)
    sketch.pair("18,8 17,19 24,27", 4, swing=0.25)
    _furca(sketch, "87,1.8 97,4.5", 4, 12, (-0.25, 0.25))
    _trunk(sketch, "62,0 65,5 73,5.2 82,4 90,4 91,0", (77, 84))
    _trunk(sketch, "0,0 3,7 14,12 34,14.5 54,12.5 66,9.5 70,9.5 68,0", (28, 38, 46, 54, 61))
    _contents(sketch, 68, 14)
    if sketch.chance(0.45):
        sketch.egg_sac(81 + 1j * sketch.rng.uniform(-6, 6), 11, 10)


def eurytemora(sketch: Sketch) -> None:
    """Wings on the last segment of the prosome, and a long furca."""
    _antennules(sketch, "7,4 6,19 17,36 38,46", 5, 0.25)
    _furca(sketch, "81,2 92,4.5 104,8", 4, 13, (-0.15, 0.25))
    _trunk(sketch, "54,0 57,5 66,6 73,4 84,4.2 85,0", (70, 77))
    sketch.pair("51,8 60,14 70,19", 10, swing=0.08)
    _trunk(sketch, "0,0 3,8 13,14 28,16.5 45,15 57,11 60,0", (24, 33, 41, 49))
    _contents(sketch, 58, 16)
    if sketch.chance(0.35):
        sketch.egg_sac(77 + 1j * sketch.rng.uniform(-4, 4), 11, 10)


def cyclops(sketch: Sketch) -> None:
    """A pear-shaped prosome, short antennules and two egg sacs."""
    _antennules(sketch, "7,6 4,19 11,32 26,40", 6.5, 0.3)
    _furca(sketch, "88,2 102,5", 4, 21, (-0.1, 0.2))
    _trunk(sketch, "54,0 56,7.5 66,7 75,5 90,4.2 91,0", (63, 74, 80, 85))
    _trunk(sketch, "0,0 3,9 12,15.5 26,18 41,16 52,12.5 58,10 60,0", (31, 40, 47, 54))
    _contents(sketch, 58, 18)
    if sketch.chance(0.6):
        spread = sketch.rng.uniform(0.3, 0.55)
        for side in SIDES:
            sketch.egg_sac(78 + 1j * side * (8 + 13 * spread), 15, 7, side * spread)


def canthocamptus(sketch: Sketch) -> None:
    """No waist, stubby antennules and two long caudal setae."""
    _antennules(sketch, "5,3 -1,11 0,22", 6, 0.3)
    sketch.pair("95,3 106,4.5 126,8 146,15", 5, swing=0.1)
    for x in (31, 42, 53):
        sketch.pair(f"{x},8 {x + 4},14 {x + 10},17", 4, swing=0.2)
    _trunk(sketch, "0,0 3,7 12,11.5 30,12 55,10.5 80,8.5 98,6 100,0", (24, 34, 44, 53, 62, 73, 82, 91))
    _contents(sketch, 78, 11)
    if sketch.chance(0.35):
        sketch.egg_sac(82 + 9j, 15, 9, 0.3)
