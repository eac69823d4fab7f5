"""What a fitted density says of rows: arrays in, arrays out."""
