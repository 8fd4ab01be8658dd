"""What only a margin has: its width, its slack, and why a budget can fail."""
