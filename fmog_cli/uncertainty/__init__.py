"""What a paper reports of a fitted model, and how uncertain each figure is."""
