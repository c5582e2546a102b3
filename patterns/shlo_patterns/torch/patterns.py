"""The tables of Torch patterns."""

from shlo_patterns.torch.ops.along_dim import LowerGather, LowerIndexSelect, LowerIndexWrite, LowerScatter
from shlo_patterns.torch.ops.creation import LowerArange, LowerUnsignedAbs
from shlo_patterns.torch.ops.cumulative import LowerCumulative
from shlo_patterns.torch.ops.diagonals import LowerDiagonal, LowerDiagonalScatter
from shlo_patterns.torch.ops.embedding import LowerEmbedding, LowerEmbeddingBackward
from shlo_patterns.torch.ops.embedding_bag import LowerEmbeddingBag, LowerEmbeddingBagBackward
from shlo_patterns.torch.ops.index_put import LowerIndex, LowerIndexPut, LowerMaskedScatter, LowerPut, LowerTake
from shlo_patterns.torch.ops.ordering import LowerArgExtreme, LowerSort
from shlo_patterns.torch.ops.remainder import LowerFmod, LowerRemainder
from shlo_patterns.torch.ops.rounded_division import LowerRoundedDivision
from shlo_patterns.torch.ops.views import LowerSelect, LowerSelectScatter, LowerSlice, LowerSliceScatter
from shlo_patterns.torch.pattern import AtenPattern

WRITES: tuple[AtenPattern, ...] = (
    LowerIndexPut(),
    LowerPut(),
    LowerIndexWrite(),
    LowerScatter(),
    LowerEmbeddingBackward(),
    LowerEmbeddingBagBackward(),
)
"""`index_put` and its relatives."""

ALL: tuple[AtenPattern, ...] = (
    *WRITES,
    LowerMaskedScatter(),
    LowerSliceScatter(),
    LowerSelectScatter(),
    LowerDiagonalScatter(),
    # Reads
    LowerIndex(),
    LowerTake(),
    LowerIndexSelect(),
    LowerGather(),
    LowerEmbedding(),
    LowerEmbeddingBag(),
    LowerSlice(),
    LowerSelect(),
    LowerDiagonal(),
    # Divisions
    LowerFmod(),
    LowerRemainder(),
    LowerRoundedDivision(),
    LowerUnsignedAbs(),
    # What indices are made by
    LowerArange(),
    LowerCumulative(),
    LowerSort(),
    LowerArgExtreme(),
)
"""Everything that we lower ourselves on the way to StableHLO."""
