"""The nodes and their copies: health, placement, landing, repair, inventory and upgrades."""
