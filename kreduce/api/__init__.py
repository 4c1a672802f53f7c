"""What the commands do, without their display. Only what `kreduce` itself exports is public."""
