"""The models that the factorial mixture is compared with."""
