"""What must hold after any fault. Each check yields a sentence for every breach that it finds."""
