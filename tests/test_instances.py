import numpy as np

from plankexp.instances import Instance, Instances


def block(x, width, score):
    return Instance(x, 0, np.ones((10, width), bool), score)


def test_only_an_uncounted_outline_on_counted_animals_is_a_piece():
    animals = [block(0, 50, 0.9), block(50, 30, 0.8), block(60, 30, 0.7)]
    rider = block(5, 5, 0.6)
    pieces = [block(10, 10, 0.2), block(40, 20, 0.4)]  # the second lies on two animals
    neighbour = block(70, 35, 0.3)  # the two animals over it overlap, which must not count twice
    debris = [block(200, 50, 0.1), block(210, 10, 0.05)]
    found = Instances.of((10, 300), [*animals, rider, *pieces, neighbour, *debris])
    assert list(found.without_pieces(0.5)) == [*animals, rider, neighbour, *debris]
    assert list(found.without_pieces(0)) == list(found)
