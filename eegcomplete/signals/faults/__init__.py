"""The search for faulty electrodes. Start at `search`."""
