"""Side-by-side comparison of two threads. Changes go from `left`, the first, to `right`."""
