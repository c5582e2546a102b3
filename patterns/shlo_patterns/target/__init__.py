"""What a back end accepts, and what the lowering of one op may cost."""
