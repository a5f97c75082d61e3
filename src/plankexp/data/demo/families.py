"""The demo's families, one species each. Names follow FREPJ-Z, which lacks only Canthocamptidae."""

from collections.abc import Callable
from typing import NamedTuple

from plankexp.data.demo import cladocerans, copepods, rotifers
from plankexp.data.demo.sketch import Sketch


class Family(NamedTuple):
    order: str  # "Class,Order"
    name: str
    species: str
    draw: Callable[[Sketch], None]
    span: tuple[int, int]  # least and most pixels along the longer side, appendages included; not to scale
    bend: float = 0.0  # the most that the ends of the body curve aside, in the sketch's units

    @property
    def lineage(self) -> str:
        return ",".join((self.order, self.name, self.species.split()[0], self.species))


CALANOIDA = "Copepoda,Calanoida"
CYCLOPOIDA = "Copepoda,Cyclopoida"
HARPACTICOIDA = "Copepoda,Harpacticoida"
DIPLOSTRACA = "Branchiopoda,Diplostraca"
PLOIMA = "Eurotatoria,Ploima"
FLOSCULARIACEAE = "Eurotatoria,Flosculariaceae"

FAMILIES = (
    Family(CALANOIDA, "Diaptomidae", "Eodiaptomus japonicus", copepods.eodiaptomus, (115, 150), 3),
    Family(CALANOIDA, "Temoridae", "Eurytemora affinis", copepods.eurytemora, (95, 130), 4),
    Family(CYCLOPOIDA, "Cyclopidae", "Cyclops vicinus", copepods.cyclops, (90, 135), 5),
    Family(HARPACTICOIDA, "Canthocamptidae", "Canthocamptus mirabilis", copepods.canthocamptus, (85, 115), 9),
    Family(DIPLOSTRACA, "Daphniidae", "Daphnia galeata", cladocerans.daphnia, (105, 150), 2),
    Family(DIPLOSTRACA, "Bosminidae", "Bosmina longirostris", cladocerans.bosmina, (70, 88), 2),
    Family(DIPLOSTRACA, "Chydoridae", "Chydorus sphaericus", cladocerans.chydorus, (64, 76), 2),
    Family(DIPLOSTRACA, "Moinidae", "Moina micrura", cladocerans.moina, (85, 115), 2),
    Family(DIPLOSTRACA, "Sididae", "Diaphanosoma brachyurum", cladocerans.diaphanosoma, (100, 135), 2),
    Family(DIPLOSTRACA, "Leptodoridae", "Leptodora kindtii", cladocerans.leptodora, (130, 150), 8),
    Family(PLOIMA, "Brachionidae", "Brachionus calyciflorus", rotifers.brachionus, (48, 62)),
    Family(PLOIMA, "Asplanchnidae", "Asplanchna priodonta", rotifers.asplanchna, (48, 62), 4),
    Family(PLOIMA, "Synchaetidae", "Polyarthra vulgaris", rotifers.polyarthra, (42, 54)),
    Family(PLOIMA, "Lecanidae", "Lecane luna", rotifers.lecane, (40, 52)),
    Family(PLOIMA, "Trichocercidae", "Trichocerca cylindrica", rotifers.trichocerca, (52, 64), 4),
    Family(FLOSCULARIACEAE, "Trochosphaeridae", "Filinia longiseta", rotifers.filinia, (54, 66)),
)
