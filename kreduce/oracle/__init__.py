"""From observations to verdicts: failure signatures and the validity guard."""
