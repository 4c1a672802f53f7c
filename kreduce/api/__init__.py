"""What the commands do, without their display. Not a public interface."""
