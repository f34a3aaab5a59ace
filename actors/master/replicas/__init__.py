"""The nodes and their copies: health, placement, repair and inventory."""
