"""A track as a channel x time x segment tensor: its n-rank, and fills of a hard rank."""
