"""``eegcomplete stream``: an LSL stream, checked and repaired as it arrives."""
