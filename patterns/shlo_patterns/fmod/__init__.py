"""`stablehlo.remainder` as simpler arithmetic."""
