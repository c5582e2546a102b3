"""The tables of Torch patterns."""

from shlo_patterns.torch.along_dim import LowerGather, LowerIndexSelect, LowerIndexWrite, LowerScatter
from shlo_patterns.torch.embedding import LowerEmbedding, LowerEmbeddingBackward
from shlo_patterns.torch.embedding_bag import LowerEmbeddingBag, LowerEmbeddingBagBackward
from shlo_patterns.torch.index_put import LowerIndex, LowerIndexPut, LowerPut, LowerTake
from shlo_patterns.torch.ordering import LowerSort
from shlo_patterns.torch.pattern import AtenPattern
from shlo_patterns.torch.remainder import LowerFmod, LowerRemainder
from shlo_patterns.torch.views import *
from shlo_patterns.torch.creation import *


def write_patterns() -> list[AtenPattern]:
    """`index_put` and its relatives."""
    return [
        LowerIndexPut(),
        LowerPut(),
        LowerIndexWrite(),
        LowerScatter(),
        LowerEmbeddingBackward(),
        LowerEmbeddingBagBackward(),
    ]


def all_patterns() -> list[AtenPattern]:
    """Everything that we lower ourselves on the way to StableHLO."""
    reads = [LowerIndex(), LowerTake(), LowerIndexSelect(), LowerGather(), LowerEmbedding(), LowerEmbeddingBag()]
    return [
        *write_patterns(),
        *reads,
        LowerFmod(),
        LowerRemainder(),
        LowerSort(),
        LowerSliceScatter(),
        LowerRunTimeSlice(),
        LowerSelect(),
        LowerSelectScatter(),
        LowerArange(),
    ]
